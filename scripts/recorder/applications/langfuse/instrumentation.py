import tracing
from langfuse import Langfuse

langfuse = Langfuse(tracer_provider=tracing.provider)
