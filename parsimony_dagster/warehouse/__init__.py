"""Everything that touches DuckDB: types, write modes, the ledger, the lock and the snapshot."""
