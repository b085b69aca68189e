"""Who runs what. The first contestant of a workload is the one that ratios refer to."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Contestant:
    label: str
    builder: str  # a function in benchmarks.contestants
    via: str = "in_process"  # a function in benchmarks.launching
    is_peer: bool = False
    has_our_event_log: bool = True
    first_load: str | None = None  # the builder that fills the warehouse beforehand
    is_checked: bool = True  # whether its rows must agree with the others'


@dataclass(frozen=True)
class Workload:
    title: str
    size: int
    contestants: list[Contestant]
    shape: str = ""
    threads: int = 8
    latency: float = 0.05
    requests_a_second: int | None = None
    last_day_only: bool = False  # which rows must agree


def ours(function: str, label: str = "ours", **options) -> Contestant:
    return Contestant(label, f"ours:{function}", **options)


def peer(label: str, builder: str, **options) -> Contestant:
    return Contestant(label, builder, **{"is_peer": True, "has_our_event_log": False, **options})


def floor(label: str, function: str, **options) -> Contestant:
    return Contestant(f"floor: {label}", f"floors:{function}", **options)


def rivals(function: str, **options) -> list[Contestant]:
    return [
        peer("tuned", f"hand_written:{function}", **options),
        peer("dlt", f"with_dlt:{function}", **options),
    ]


def with_event_log(contestant: Contestant, *, is_ours: bool) -> Contestant:
    label = f"{contestant.label}, {'our' if is_ours else 'stock'} event log"
    return replace(contestant, label=label, has_our_event_log=is_ours)


def preloaded(*contestants: Contestant) -> list[Contestant]:
    return [replace(contestant, first_load=contestant.builder) for contestant in contestants]


def replacing(what: str, size: int, shape: str = "") -> Workload:
    tuned, with_dlt = rivals("replace")
    floors = floor("bare DuckDB in an asset", "replace"), floor("comparing first", "replace_if_changed")
    contestants = preloaded(ours("replace"), tuned, with_event_log(tuned, is_ours=True), with_dlt, *floors)
    return Workload(f"Replace {{:,}} rows{what}", size, contestants, shape)


def through_interfaces(function: str, title: str, size: int, has_yaml: bool = True) -> dict[str, Workload]:
    commands = [ours(function, via="our_cli")]
    commands += [ours(f"{function}_yaml", "ours, from YAML", via="our_cli")] * has_yaml
    daemons = [ours(function, via="daemon"), *rivals(function, via="daemon")]
    return {
        f"{function}_cli": Workload(
            f"{title}: the whole command", size, commands + rivals(function, via="dagster_cli")
        ),
        f"{function}_daemon": Workload(f"{title}: under the daemon", size, daemons),
    }


def feature(name: str, title: str, size: int) -> Workload:
    """The run after a first load, through each interface."""
    in_python = "multiprocess" if name == "shards" else "in_process"
    ways = [
        ("Python", "in_python", in_python),
        ("command", "in_python", "our_cli"),
        ("command, from YAML", "in_yaml", "our_cli"),
        ("daemon", "in_python", "daemon"),
    ]
    contestants = [
        Contestant(label, f"features:{function}", via, first_load="features:in_python")
        for label, function, via in ways
    ]
    return Workload(title, size, contestants, name, latency=0)


_BACKFILL, _FAN_OUT = "Backfill {:,} days of 20 series", "{:,} calls into one table"

MAIN = {
    "night": Workload(
        "A night: {:,} series, 2% changed, 20 requests a second",
        1000,
        preloaded(
            Contestant("ours", "nights:night"),
            peer("dlt, incremental", "with_dlt:night"),
            peer("dlt, with hand-written state", "with_dlt:night_with_state"),
        ),
        requests_a_second=20,
    ),
    "backfill": Workload(
        _BACKFILL,
        366,
        [
            ours("backfill"),
            *rivals("backfill"),
            with_event_log(ours("backfill"), is_ours=False),
            *(with_event_log(rival, is_ours=True) for rival in rivals("backfill")),
            floor("fetch and discard", "backfill", is_checked=False),
        ],
    ),
    "week": Workload(
        _BACKFILL, 7, [ours("backfill"), *rivals("backfill"), peer("plain", "hand_written:backfill_plainly")]
    ),
    "fan_out": Workload(
        _FAN_OUT,
        200,
        [
            ours("fan_out"),
            *rivals("fan_out"),
            peer("plain", "hand_written:fan_out_plainly"),
            floor("fetch and discard", "fan_out", is_checked=False),
        ],
    ),
    "fred": Workload(
        "{:,} calls through parsimony-fred",
        200,
        [ours("fred"), peer("tuned, published kernel", "hand_written:fred")],
    ),
    "requests": Workload(
        "{:,} requests in a row, with no latency",
        200,
        [
            Contestant("ours", "transport:requests", "call", is_checked=False),
            peer("published kernel", "transport:requests", via="call", is_checked=False),
            Contestant("floor: one httpx client", "transport:pooled_requests", "call", is_checked=False),
        ],
        latency=0,
    ),
    "reload": replacing(", none changed", 2_000_000, "unchanged"),
    "replace": replacing(", all changed", 2_000_000),
    "merge": Workload(
        "Merge a twentieth into {:,} rows",
        2_000_000,
        preloaded(
            ours("merge"),
            ours("history", "ours, with history"),
            peer("dlt", "with_dlt:merge"),
            floor("bare DuckDB in an asset", "merge"),
        ),
    ),
    "small_assets": Workload(
        "{:,} small assets in one multiprocess run",
        50,
        [
            ours("small_assets", via="multiprocess"),
            ours("small_assets", "ours, in process"),
            peer("default executor", "hand_written:small_assets", via="multiprocess"),
            peer("tuned with a fork server", "hand_written:small_assets_forked", via="multiprocess"),
        ],
    ),
    "new_day": Workload(
        "One new day after {:,} days, each of 100 loads and 20,000 rows",
        1000,
        [
            ours("new_day", "into an empty table"),
            ours("new_day", "as a partition", first_load="ours:new_day"),
            ours("new_day_incrementally", "incrementally", first_load="ours:new_day"),
            ours(
                "snapshot", "publishing the snapshot", via="call", first_load="ours:new_day", is_checked=False
            ),
        ],
        last_day_only=True,
    ),
    "definitions": Workload(
        "Load definitions for {:,} assets",
        1000,
        [
            ours("load_definitions", via="call", is_checked=False),
            peer("bare assets", "hand_written:load_definitions", via="call", is_checked=False),
        ],
    ),
}
MORE = {
    "help": Workload("parsimony-dagster --help", 1, [ours("help_text", via="call", is_checked=False)]),
    "fred_32": replace(MAIN["fred"], title="{:,} calls through parsimony-fred, 32 at once", threads=32),
    "few_changed": replacing(", 100 changed", 2_000_000, "few changed"),
    "pages": Workload(
        "{:,} pages of 10,000 rows",
        2000,
        [
            ours("pages"),
            ours("pages_in_little_memory", "ours, with a memory_limit of 100 MB"),
            *rivals("pages"),
            floor("stream into bare DuckDB", "pages"),
        ],
    ),
    "shards": Workload(
        "{:,} calls that each parse for 50 ms",
        400,
        [
            ours("shards", via="multiprocess"),
            peer("tuned", "hand_written:fan_out", via="multiprocess"),
            peer("tuned, in process", "hand_written:fan_out"),
        ],
        "slow to parse",
    ),
    "slow_provider": Workload(
        "{:,} calls that take 1 s each, where 50 a second are allowed",
        500,
        [ours("fan_out_at_the_limit"), floor("fetch and discard", "fan_out_at_the_limit", is_checked=False)],
        latency=1,
        requests_a_second=50,
    ),
    "publishing": Workload(
        "The slowest of several small loads into a warehouse of {:,} MB",
        2000,
        [
            Contestant(label, f"upkeep:{function}", "call", first_load="upkeep:ballast")
            for label, function in [("undisturbed", "loads"), ("while publishing", "loads_while_publishing")]
        ],
    ),
    "coverage": Workload(
        "The check coverage alone, on {:,} members of 20,000 rows",
        1000,
        [Contestant("ours", "features:coverage", "call", first_load="features:in_python")],
        "revisions",
    ),
    "undo": Workload(
        "Undo a run that replaced {:,} rows",
        2_000_000,
        [
            Contestant("Python", "upkeep:undo", "call", first_load="ours:replace"),
            Contestant("command", "upkeep:undo_by_command", "call", first_load="ours:replace"),
            floor("bare DuckDB writes the earlier rows", "first_rows"),
        ],
    ),
    "migration": Workload(
        "Migrate a warehouse of format 1 with {:,} loads",
        1_000_000,
        [Contestant("ours", "upkeep:migration", "call", is_checked=False)],
    ),
    "parquet": Workload(
        "Publish {:,} rows",
        2_000_000,
        [
            ours("snapshot", "the snapshot", via="call", first_load="ours:replace"),
            ours("snapshot_and_parquet", "with publish_to", via="call", first_load="ours:replace"),
        ],
    ),
    "wide": replacing(" of 500 columns", 20_000, "wide"),
    "long_text": replacing(" with 4 kB of text each", 50_000, "long text"),
    "text_dates": replacing(" whose dates and numbers are text", 2_000_000, "text dates"),
    "objects": replacing(" whose numbers are Python objects", 2_000_000, "objects"),
    "tiny_frames": Workload(
        "{:,} calls of one row, with no latency",
        2000,
        [ours("fan_out"), *rivals("fan_out"), floor("fetch and discard", "fan_out", is_checked=False)],
        "one row",
        latency=0,
    ),
    "rate_limit": Workload(
        "{:,} calls from 4 processes, where 20 a second are allowed",
        400,
        [ours(f"limit_{kind}", kind, via="multiprocess") for kind in ("declared", "undeclared")],
        requests_a_second=20,
    ),
    **through_interfaces("backfill", _BACKFILL, 366),
    **through_interfaces("fan_out", _FAN_OUT, 200),
    **through_interfaces("replace", "Load {:,} rows", 2_000_000, has_yaml=False),
}
FEATURES = {
    f"feature_{name}": feature(name, title, size)
    for name, title, size in [
        ("revisions", "A night of {:,} members of 20,000 rows, 2% rebased", 100),
        ("checks", "Reload {:,} members of 20,000 rows through a check, 2% rebased", 100),
        ("shards", "Reload {:,} members of 20,000 rows in two shards, 2% rebased", 100),
        ("listing", "A night on a listing of {:,} members, 2% changed", 10_000),
        ("pages", "Replace {:,} pages of 10,000 rows", 200),
        ("cursor", "Follow a cursor through changes to a tenth of {:,} rows", 1_000_000),
        ("deletes", "Reload {:,} rows with history, 2% revised and 2% deleted", 1_000_000),
        ("vintages", "A fourth vintage of {:,} rows", 100_000),
        ("csv", "Read a CSV file of {:,} lines exactly, unchanged", 200_000),
    ]
}
