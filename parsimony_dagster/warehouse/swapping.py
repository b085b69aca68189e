"""Empty a table by renaming it and making it anew, so that its rows are kept without being copied."""

from parsimony_dagster.model.table import Table
from parsimony_dagster.warehouse import schema, sql
from parsimony_dagster.warehouse.database import Session


def is_plain(session: Session, table: Table) -> bool:
    """Whether a user has given it nothing but comments. All else would stay with the renamed table."""
    home = session.name(table.schema, table.name)
    return not session.run(f"""
        SELECT 1 FROM (DESCRIBE {home}) WHERE "null" = 'NO' OR "default" IS NOT NULL
        UNION ALL SELECT 1 FROM duckdb_tables() WHERE {schema.is_table(session, table)} AND (
            index_count + check_constraint_count > 0 OR contains(sql, 'USING COMPRESSION')
            OR table_oid IN (SELECT objid FROM duckdb_dependencies())
        )
        UNION ALL SELECT 1 FROM duckdb_triggers() WHERE {schema.is_table(session, table)}
    """)


def swap_for_empty(session: Session, table: Table, name: str, comment: str) -> None:
    """The rows stay in the table's schema, under `name`: DuckDB moves no table to another."""
    home, aside = session.name(table.schema, table.name), session.name(table.schema, name)
    # As it is spelt now, which may differ in case from the asset's key.
    spelling = session.value(
        f"SELECT table_name FROM duckdb_tables() WHERE {schema.is_table(session, table)}"
    )
    comments = {column: text for column, text in schema.comments(session, table).items() if text is not None}
    session.run(f"""
        ALTER TABLE {home} RENAME TO {sql.name(name)};
        CREATE TABLE {session.name(table.schema, spelling)} AS FROM {aside} LIMIT 0;
        COMMENT ON TABLE {aside} IS {sql.text(comment)}
    """)
    schema.set_comments(session, table, comments)
