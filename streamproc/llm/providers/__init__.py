"""The wire formats of the LLM services. Each module implements `llm.chat.Provider`."""
