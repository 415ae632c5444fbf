import pytest

from streamproc.runtime.batch_sizer import MAX_BATCH_RECORDS, BatchSizer


def run_batches(sizer, batch_cost_s, record_cost_s):
    for _ in range(20):
        sizer.record_duration(sizer.max_records, batch_cost_s + record_cost_s * sizer.max_records)
    return sizer.max_records


@pytest.mark.parametrize(
    ("batch_cost_s", "record_cost_s", "expected_count"),
    [(0, 0.00002, MAX_BATCH_RECORDS), (0, 1 / 128, 64), (0, 30, 2), (1, 0, MAX_BATCH_RECORDS)],
)
@pytest.mark.parametrize("earlier_record_cost_s", [0.00002, 5])
def test_batch_size_converges_from_any_earlier_speed(
    earlier_record_cost_s, batch_cost_s, record_cost_s, expected_count
):
    sizer = BatchSizer()
    run_batches(sizer, 0, earlier_record_cost_s)

    assert run_batches(sizer, batch_cost_s, record_cost_s) == expected_count
