"""Match arriving rows to stored ones by primary key, and refuse a key that would lose rows."""

from collections.abc import Sequence

from parsimony_dagster.model.errors import RowsRefusedError
from parsimony_dagster.model.table import Table
from parsimony_dagster.warehouse import ledger
from parsimony_dagster.warehouse.change import Change


def pass_over_repeats(change: Change, ranked: str, rank: str) -> None:
    """Leave one row for each key: the one whose `rank`, a column of `ranked`, is highest.

    Different rows of equal rank are refused. So is a key in two answers, which are then committed apart.
    """
    batch = change.batch
    session, key = batch.session, batch.listed(batch.table.primary_key)
    if not session.run(f"SELECT 1 FROM {batch.incoming} GROUP BY {key} HAVING count(*) > 1 LIMIT 1"):
        return
    clashes = session.arrow(f"""
        SELECT {key} FROM (SELECT DISTINCT answer, {rank}, {batch.listed(batch.columns)} FROM {ranked})
        GROUP BY {key} HAVING count(*) > count(DISTINCT {rank}) OR min(answer) < max(answer) LIMIT 1
    """)
    for clash in clashes.to_pylist():
        raise _key_clash(batch.table, list(clash.values()), "Two different rows")
    change.pass_over(
        f"SELECT n FROM {ranked} QUALIFY row_number() OVER (PARTITION BY {key} ORDER BY {rank} DESC, n) > 1"
    )
    change.repeats.update(dict(session.run(f"SELECT {batch.load_of('n')}, count(*) FROM _passed GROUP BY 1")))


def pair_by_key(change: Change, stored: str, arriving: str, stored_wins: str = "false") -> None:
    """Fill `_pairs`."""
    batch = change.batch
    is_retired = _is_respelled(change) if batch.retired else "false"
    change.add(
        "_pairs",
        f"""
        SELECT n, row, answer, s.load AS old_load, {batch.equal(batch.compared)} AS is_same,
            coalesce({is_retired}, false) AS is_retired, {stored_wins} AS stored_wins
        FROM {stored} AS s JOIN {arriving} AS i ON {_same_key(change)}
        """,
    )


def _is_respelled(change: Change) -> str:
    """Whether a new member takes a row over from one that the asset no longer has.

    The two rows must name the same member or hold the same values. Or else the key is just too short.
    """
    batch, parameters = change.batch, {name.lower() for name in change.batch.table.sliced_by}
    naming = [column for column in batch.columns if column.lower() in parameters]
    rest = [column for column in batch.compared if column not in naming]
    return f"s.load IN {batch.retired_loads} AND ({batch.equal(naming)} OR {batch.equal(rest)})"


def _same_key(change: Change) -> str:
    """`=` lets DuckDB skip blocks, and is the same test where no arriving part is null."""
    batch, key = change.batch, change.batch.table.primary_key
    lacks = " OR ".join(f"{batch.alias[part]} IS NULL" for part in key)
    has_nulls = batch.session.run(f"SELECT 1 FROM {batch.incoming} WHERE {lacks} LIMIT 1")
    return batch.equal(key) if has_nulls else batch.equal(key).replace("IS NOT DISTINCT FROM", "=")


def apply_pairs(change: Change) -> None:
    """Keep the rows that are the same, and overwrite the others."""
    # Grouped, because someone may have inserted a key twice by hand.
    same = "is_same AND NOT is_retired AND NOT stored_wins"
    if "_passed" in change.made:
        same += " AND n NOT IN (FROM _passed)"
    change.add("_kept", f"SELECT n, min(row) AS row FROM _pairs WHERE {same} GROUP BY n")
    is_written = "k.row IS NULL"
    if "_passed" in change.made:
        is_written += " AND n NOT IN (FROM _passed)"
    change.add(
        "_gone",
        f"""
        SELECT p.row, answer, CASE WHEN {is_written} THEN n END AS n
        FROM _pairs AS p LEFT JOIN _kept AS k USING (n) WHERE NOT stored_wins AND p.row IS DISTINCT FROM k.row
        """,
    )


def refuse_keys_of_other_slices(change: Change) -> None:
    """For `replace`: a key may stand in one slice only."""
    own = f"(SELECT row, answer FROM {change.scope})"
    for values, _, _ in _keys_of(change, f"_pairs ANTI JOIN {own} USING (row, answer)", "NOT is_retired"):
        raise _key_clash(change.batch.table, values, "Rows of two slices")


def refuse_overwriting_siblings(change: Change) -> None:
    """A row belongs to the member that delivered it, or a key that is too short would lose rows."""
    batch, table = change.batch, change.batch.table
    overwrites = "NOT is_same AND NOT stored_wins AND l.member::VARCHAR != a.member"
    if set(table.sliced_by) <= set(table.primary_key):
        # The key holds the member, so another run's other member is another spelling of this one.
        overwrites += f" AND {ledger.is_part_of(batch.run, table)}"
    for values, sibling, member in _keys_of(change, "_pairs", overwrites):
        raise _key_clash(table, values, f"Different rows of {sibling} and {member}")


def _keys_of(change: Change, pairs: str, condition: str) -> list[tuple[list[object], str, str]]:
    """The key, stored member and arriving member of one pair that meets `condition`, if any does."""
    batch = change.batch
    found = batch.session.run(f"""
        SELECT n, l.member::VARCHAR, a.member FROM {pairs} JOIN _answers AS a USING (answer)
        LEFT JOIN {ledger.loads(batch.session)} AS l ON load_id = old_load WHERE {condition} LIMIT 1
    """)
    key = f"SELECT {batch.listed(batch.table.primary_key)} FROM {batch.incoming} WHERE n = "
    return [(list(batch.session.arrow(f"{key}{n}").to_pylist()[0].values()), *both) for n, *both in found]  # type: ignore[misc]


def _key_clash(table: Table, values: Sequence[object], subject: str) -> RowsRefusedError:
    key = ", ".join(
        f"{part}={value!r}" if isinstance(value, str) else f"{part}={value}"
        for part, value in zip(table.primary_key, values, strict=True)
    )
    return RowsRefusedError(
        f"{subject} share the primary key ({key}) of {table}. "
        "Add the column that tells them apart to primary_key."
    )
