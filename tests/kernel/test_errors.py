import copy
import pickle

import pytest

from parsimony import (
    CatalogNotFoundError,
    ConnectorError,
    EmptyDataError,
    InvalidParameterError,
    ParseError,
    PaymentRequiredError,
    ProviderError,
    RateLimitError,
    UnauthorizedError,
)

ERRORS = [
    ConnectorError("acme broke", provider="acme"),
    UnauthorizedError("acme", env_var="ACME_KEY"),
    PaymentRequiredError("acme"),
    RateLimitError("acme", 1.5),
    RateLimitError("acme", 0.0, quota_exhausted=True),
    ProviderError("acme", 503, retry_after=30),
    EmptyDataError("acme", query_params={"id": "A"}),
    ParseError("acme"),
    InvalidParameterError("acme", "acme needs an id"),
    CatalogNotFoundError("acme has none", provider="acme"),
]


@pytest.mark.parametrize("error", ERRORS, ids=lambda error: type(error).__name__)
class TestEveryError:
    def test_names_its_provider(self, error):
        assert isinstance(error, ConnectorError)
        assert error.provider == "acme"
        assert "acme" in str(error)

    def test_is_not_mistaken_for_a_programming_error(self, error):
        assert not isinstance(error, (TypeError, ValueError))

    @pytest.mark.parametrize("clone", [copy.deepcopy, lambda error: pickle.loads(pickle.dumps(error))])
    def test_survives_pickling_and_copying(self, error, clone):
        twin = clone(error)
        assert (type(twin), str(twin), vars(twin)) == (type(error), str(error), vars(error))


@pytest.mark.parametrize(
    "error",
    [
        UnauthorizedError("acme", "my words"),
        PaymentRequiredError(provider="acme", message="my words"),
        RateLimitError("acme", 1, message="my words"),
        ProviderError("acme", 500, "my words"),
        EmptyDataError("acme", "my words"),
        ParseError("acme", "my words"),
        ParseError("acme", msg="my words"),
        ParseError("acme", message="my words"),
        InvalidParameterError("acme", "my words"),
    ],
)
def test_a_given_message_replaces_the_default(error):
    assert str(error) == "my words"


def test_unauthorized_says_which_variable_to_set():
    error = UnauthorizedError("acme", env_var="ACME_KEY")
    assert error.env_var == "ACME_KEY"
    assert "ACME_KEY" in str(error)
    assert UnauthorizedError("acme").env_var is None


def test_default_messages_say_whether_to_retry():
    hopeless = [UnauthorizedError("a"), PaymentRequiredError("a"), ParseError("a"), ProviderError("a", 404)]
    hopeful = [EmptyDataError("a"), ProviderError("a", 503), ProviderError("a", 408)]
    assert all("DO NOT retry" in str(error) for error in hopeless)
    assert not any("DO NOT" in str(error) for error in hopeful)


def test_a_burst_limit_and_a_spent_quota_differ():
    burst, quota = RateLimitError("acme", 12.5), RateLimitError("acme", 0, quota_exhausted=True)
    assert (burst.retry_after, burst.quota_exhausted, quota.quota_exhausted) == (12.5, False, True)
    assert "12.5 seconds" in str(burst)
    assert "different connector" in str(quota)


@pytest.mark.parametrize("value", [86_400.5, 1_700_000_000, -1, float("nan")])
def test_retry_after_must_be_a_delay(value):
    with pytest.raises(ValueError, match="not a timestamp"):
        RateLimitError("acme", value)


def test_a_whole_day_is_still_a_delay():
    assert RateLimitError("acme", 86_400).retry_after == 86_400


def test_empty_data_always_has_query_params():
    assert EmptyDataError("acme").query_params == {}
    assert EmptyDataError("acme", None, {"id": 1}).query_params == {"id": 1}


@pytest.mark.parametrize("keyword", ["msg", "message"])
def test_a_missing_catalog_takes_its_text_first_and_adds_a_directive(keyword):
    error = CatalogNotFoundError(**{keyword: "Nothing here."})
    assert error.provider == "catalog"
    assert str(error) == str(CatalogNotFoundError("Nothing here"))
    assert str(error).startswith("Nothing here. DO NOT retry")


@pytest.mark.parametrize(
    "build",
    [
        lambda: ConnectorError("text", "acme"),
        lambda: EmptyDataError("no rows", provider="acme"),
        lambda: InvalidParameterError("acme"),
        lambda: UnauthorizedError("acme", None, "ACME_KEY"),
    ],
)
def test_arguments_in_the_wrong_order_are_refused(build):
    with pytest.raises(TypeError):
        build()
