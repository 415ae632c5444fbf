import tracing
