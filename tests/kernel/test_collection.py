import pytest

from parsimony import Connectors, connector


@connector(tags=["macro", "us"], properties={"tier": "free", "formats": ["csv"]}, requires=("A_KEY",))
def rates(api_key: str = ""):
    """Interest RATES."""
    return api_key


@connector(tags=["macro"], properties={"tier": "paid"}, requires=("A_KEY", "B_KEY"))
def jobs(**options):
    """Employment rate."""
    return options


BOTH = Connectors([rates, jobs])


def test_lookup_is_by_name_and_iteration_keeps_the_order():
    assert (list(BOTH), len(BOTH), BOTH.names()) == ([rates, jobs], 2, ["jobs", "rates"])
    assert (BOTH["jobs"], BOTH.get("jobs"), BOTH.get("other")) == (jobs, jobs, None)
    assert "jobs" in BOTH
    assert "other" not in BOTH
    with pytest.raises(KeyError, match=r"other.*jobs"):
        BOTH["other"]


def test_a_collection_does_not_follow_the_list_it_was_made_from():
    items = [rates]
    collection = Connectors(items)
    items.append(jobs)
    assert collection.names() == ["rates"]


def test_collections_add_up_unless_a_name_repeats():
    assert list(Connectors([jobs]) + Connectors([rates])) == [jobs, rates]
    with pytest.raises(ValueError, match="jobs"):
        BOTH + Connectors([jobs])


def test_a_plain_function_is_refused():
    with pytest.raises(TypeError, match="decorate it with @connector"):
        Connectors([rates.fn])


def test_a_key_is_bound_only_where_it_is_named():
    bound = BOTH.bind(api_key="k")
    assert (bound["rates"]().raw, bound["jobs"]().raw, BOTH["rates"]().raw) == ("k", {}, "")
    with pytest.raises(TypeError, match="api_key"):
        bound.bind(api_key="again")


def test_env_vars_are_gathered():
    assert BOTH.env_vars() == frozenset({"A_KEY", "B_KEY"})


def test_filter_needs_every_tag_and_the_predicate():
    assert BOTH.filter(tags=["macro"]).names() == ["jobs", "rates"]
    assert BOTH.filter(tags=["macro", "us"]).names() == ["rates"]
    assert BOTH.filter(lambda c: c.name == "jobs", tags=["us"]).names() == []


def test_search_ignores_case_and_matches_properties_exactly():
    assert BOTH.search("Rate").names() == ["jobs", "rates"]
    assert BOTH.search("JOBS").names() == ["jobs"]
    assert BOTH.search("rate", tier="paid").names() == ["jobs"]
    assert BOTH.search("", formats=["csv"], tags=["us"]).names() == ["rates"]
