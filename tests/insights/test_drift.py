import pytest
from prometheus_client import REGISTRY

from streamproc import insights
from streamproc.insights.drift_detection import DriftDetector
from streamproc.insights.drift_gauges import DriftGauges
from tests.support.hourly_traffic import HourlyTraffic
from tests.support.release_situations import compute_cyclic_rate, compute_sliding_rate, list_alerting_days


def make_history(hour_count=3 * 24, **series):
    traffic = HourlyTraffic()
    for hour in range(hour_count):
        traffic.add_traces(hour, "v1", 200, 0.95, **series)
    return traffic


def test_daily_cycle_alerts_on_at_most_one_day_of_30():
    assert len(list_alerting_days(compute_cyclic_rate, traces_per_hour=4600, poll_interval_hours=7)) <= 1


def test_slide_from_92_to_77_alerts_by_day_10():
    assert list_alerting_days(compute_sliding_rate, traces_per_hour=1000, day_count=10, poll_interval_hours=7)


@pytest.mark.parametrize("change", [{}, {"version": "v2"}, {"model": "other"}, {"policy": "stricter"}])
def test_fall_from_95_to_50_alerts_in_its_first_hour_across_changes(sqlite_store, clock, change):
    traffic = make_history()
    traffic.add_traces(72, count=200, shares=0.5, **{"version": "v1"} | change)
    traffic.save_rollups(sqlite_store)
    clock.now = traffic.clock()
    drift = insights.drift(sqlite_store)
    assert 0.1 < drift.applications[0].drop < 0.45
    assert 0.1 < max(version.drop for version in drift.versions) < 0.45


def test_slide_through_daily_prompt_changes_is_detected_by_application():
    traffic = HourlyTraffic()
    for hour in range(12 * 24):
        traffic.add_traces(hour, f"v{hour // 24}", 1000, compute_sliding_rate(hour))
    [application] = insights.drift(traffic).applications
    assert (application.is_drifting, application.reference) == (True, "earliest_days")


def test_applications_are_measured_separately():
    traffic = make_history(application="large")
    for hour, pass_rate in ((47, 0.95), (71, 0.3)):
        traffic.add_traces(hour, "v1", 100, pass_rate, application="small")
    assert {row.application: row.is_drifting for row in insights.drift(traffic).applications} == {
        "large": False,
        "small": True,
    }


def make_version_1_history():
    traffic = HourlyTraffic()
    for hour in range(3 * 24):
        traffic.add_counts(hour, "v1", {"PASS": 190, "FAIL": 10}, policy="old", overrides={"sample_rate": None})
    return traffic


@pytest.mark.parametrize(("pass_rate", "is_drifting"), [(0.95, False), (0.5, True)])
def test_version_1_totals_are_the_baseline_of_their_only_application(pass_rate, is_drifting):
    traffic = make_version_1_history()
    traffic.add_traces(72, "v1", 200, pass_rate, application="support")
    [application] = insights.drift(traffic).applications
    assert application.drop is not None
    assert (application.application, application.is_drifting) == ("support", is_drifting)


def test_version_1_totals_are_no_baseline_if_two_applications_share_the_version():
    traffic = make_version_1_history()
    traffic.add_traces(72, "v1", 1800, 1, application="support")
    traffic.add_traces(72, "v1", 200, 0.5, application="search")
    drops = {row.application: row.drop for row in insights.drift(traffic).applications}
    assert (drops["support"], drops["search"]) == (None, None)


def test_replay_under_a_stricter_policy_is_not_drift():
    traffic = make_history()
    for hour in (70, 71):
        traffic.add_traces(hour, "v1", 200, 0.4, policy="stricter", overrides={"replayed": True})
    drift = insights.drift(traffic)
    assert [row.drop for row in drift.measurements] == [0, 0]
    assert drift.applications[0].traces == 24 * 200


def test_replay_under_the_live_policy_still_counts():
    traffic = make_history()
    traffic.add_traces(72, "v1", 200, 0.5, overrides={"replayed": True})
    assert insights.drift(traffic).applications[0].is_drifting


def test_consistently_weaker_version_is_not_drift():
    traffic = make_history()
    for hour in range(3 * 24):
        traffic.add_traces(hour, "v1", 50, 0.6, model="small")
    assert [row.drop for row in insights.drift(traffic).measurements] == [0, 0, 0]


def test_end_of_reviewing_is_not_drift():
    traffic = HourlyTraffic()
    traffic.add_counts(0, "v1", {"PASS": 8000, "REVIEW>PASS": 2000})
    traffic.add_counts(24, "v1", {"PASS": 8000, "REVIEW": 2000})
    assert insights.drift(traffic).applications[0].drop == 0


def test_missing_baseline_is_none_and_exports_no_drop():
    traffic = make_history(hour_count=20, application="new")
    gauges = DriftGauges(traffic)
    assert [row.drop for row in gauges.refresh_gauges().measurements] == [None, None]
    samples = [
        REGISTRY.get_sample_value(f"streamproc_{name}", {"application": "new"})
        for name in ("drift_baseline", "application_pass_rate_drop")
    ]
    gauges.clear_gauges()
    assert samples == [0, None]


def test_detector_reads_a_past_day_again_when_it_changes():
    traffic = make_history()
    detector = DriftDetector(traffic)
    assert detector.measure_drift().applications[0].drop == 0
    traffic.add_counts(71, "v1", {"FAIL": 60})
    traffic.add_counts(47, "v1", {"PASS": 5000})
    assert detector.measure_drift() == insights.drift(traffic)
    assert insights.drift(traffic).applications[0].is_drifting
