"""The client of `llm-do rpc`. It holds the process and the callbacks, and decides nothing about a run."""
