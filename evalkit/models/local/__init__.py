"""The model that runs with no key: fetched from the hub and served by llama.cpp for the length of a run."""
