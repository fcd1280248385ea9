"""Chat, router and judge models: the client, retries, request sharing, the local server."""
