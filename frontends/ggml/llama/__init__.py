"""Gets graphs from a stock llama.cpp. Only `driver` runs in our process: a failed ggml assertion kills its own."""
