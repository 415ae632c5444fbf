"""The output of a dry run."""

import orjson

from streamproc.batch.batch_evaluator import Forecast
from streamproc.cli.output import format_count, print_status

_SAVING_SENTENCES = {
    "flex_tier": "`service_tier: flex` would save {}, if the model has that tier",
    "early_stopping": "`early_stopping: true` would save at most {}, if every trace stopped after two samples",
    "one_sample": "`samples: 1` would save {}, but could not detect samples that disagree",
}


def print_forecast(forecast: Forecast) -> None:
    print(orjson.dumps(forecast).decode())
    print_forecast_summary(forecast)


def print_forecast_summary(forecast: Forecast) -> None:
    cost = "an unknown cost" if forecast.cost_usd is None else f"${forecast.cost_usd:,.2f}"
    print_status(
        f"{forecast.judged:,} of {format_count(forecast.traces, 'trace')} would go to the judge: "
        f"{format_count(forecast.calls, 'call')}, about {forecast.input_tokens:,} input and {forecast.output_tokens:,} "
        f"output tokens, {cost}, and {forecast.minutes:,.1f} minutes at the set quota"
    )
    for name, saving in forecast.savings.items():
        amounts = [format_count(saving.calls, "call")] if saving.calls else []
        if forecast.cost_usd and saving.cost_usd is not None:
            amounts.append(f"${saving.cost_usd:,.2f} ({saving.cost_usd / forecast.cost_usd:.0%})")
        print_status("  " + _SAVING_SENTENCES[name].format(" and ".join(amounts) or "half of the cost"))
