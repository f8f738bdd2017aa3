import signal
from pathlib import Path

import pytest

from tests.support.events import event, failure, policy

pytestmark = pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)


def owned_by(owner):
    return f"rules: [{{name: all, when: {{class: business}}, then: {{owner: {owner}}}}}]"


def test_a_changed_policy_takes_effect_and_a_bad_one_does_not(rig):
    router = rig.start(owned_by("first"))
    owners = []

    def owner_now():
        rig.send(event(f"item-{len(owners)}", reason="Check it"))
        owners.append(rig.expect("business-review", len(owners) + 1)[-1].packet["owner"])
        return owners[-1]

    assert (owner_now(), router.metrics()["policy_reload_successful"]) == ("first", 1)
    rig.set_policy(owned_by("second"))
    router.until_metric(f"policy_info:{policy(owned_by('second')).version}", 1)
    assert owner_now() == "second"

    path = Path(rig.environment["EXR_POLICY"])
    spoilers = [lambda: rig.set_policy("rulez: []"), lambda: rig.set_policy(""), path.unlink]
    for count, spoil in enumerate(spoilers, 1):
        spoil()
        router.process.send_signal(signal.SIGHUP)
        router.until(lambda count=count: len(router.logged("policy_refused")) >= count)
    assert ":1: rulez: unknown key" in router.logged("policy_refused")[0]["mistakes"][0]
    assert (owner_now(), router.metrics()["policy_reload_successful"]) == ("second", 0)

    rig.set_policy(owned_by("second"))
    router.until_metric("policy_reload_successful", 1)
    assert len([name for name in router.metrics() if name.startswith("policy_info")]) == 1


def test_sources_and_retry_topics_can_change_while_it_runs(rig):
    router = rig.start("{}")
    rig.create("more")
    rig.send(failure(), topic="more")
    rig.set_policy("""
        sources: [{topic: PREFIX-more}]
        defaults: {retry: {topic: PREFIX-again, initial_delay: 10ms}}
    """)
    router.process.send_signal(signal.SIGHUP)
    router.until_metric("published_total:retry-with-delay", 1)
    assert rig.expect("again", 1)[0].packet["source"]["topic"] == rig.topic("more")
    assert router.stop() == 0
