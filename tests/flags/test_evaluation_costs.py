import sys
from concurrent.futures import ThreadPoolExecutor

from ldclient.hook import Hook, Metadata
from ldclient.versioned_data_kind import FEATURES

import ldai
from ldai.flags.evaluation_costs import lighter_store
from tests.support.faces import USER
from tests.support.launchdarkly import StandIn, ai_flag, ai_variation


def test_a_flag_is_never_missing_while_all_flags_are_replaced():
    store, flags = lighter_store(), {FEATURES: {"bot": ai_flag("bot", {"large": ai_variation()})}}
    store.init(flags)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor() as threads:
            writing, found = threads.submit(lambda: [store.init(flags) for _ in range(3_000)]), set()
            while not (found and writing.done()):
                found.add(store.get(FEATURES, "bot") is not None)
    finally:
        sys.setswitchinterval(interval)
    assert found == {True}


def test_ldclients_hooks_still_see_each_evaluation():
    class Watching(Hook):
        metadata = Metadata("watching")

        def before_evaluation(self, series_context, data):
            return data

        def after_evaluation(self, series_context, data, detail):
            seen.append(series_context.key)
            return data

    seen = []
    with StandIn({"bot": ai_flag("bot", {"large": ai_variation()})}) as ld:
        options = {**ld.options, "hooks": [Watching()]}
        with ldai.Client(sdk_key="sdk-test", ld_options=options, handlers=lambda _: "Hello.") as client:
            assert client.config("bot", USER).invoke("Hi").output == "Hello."
    assert seen == ["bot"]
