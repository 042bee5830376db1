"""`OpenAIModel`: the client for OpenAI's two APIs, and for the servers that copy them."""
