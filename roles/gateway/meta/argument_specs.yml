---
argument_specs:
  main:
    short_description: Run HAProxy as the cluster's one public address
    description: >-
      It asks for the API key, and spreads requests over the replicas that are ready. A router behind it finds each
      request's model, shares the replicas among the keys, and counts the tokens.
    options:
      spark_api_address:
        type: str
        description: >-
          A free IPv4 address of the LAN for the API. Every node then runs a gateway, and the address follows one that works.
          By default only the head has a gateway.
      spark_api_port:
        type: int
        default: 8000
        description: The port of the OpenAI-compatible API.
      spark_api_wait:
        type: int
        default: 540
        description: Seconds that a request may wait for a model that is starting. With V(0) it gets a 503 at once.
      spark_api_key:
        type: str
        no_log: true
        description: The API key. By default one is generated once and kept on the nodes.
      spark_api_keys:
        type: dict
        default: {}
        no_log: true
        description: >-
          More keys, by name. Each may have C(key), which is otherwise generated once, C(models), by default all, C(access),
          which is V(api) or V(metrics), and the limits C(priority), C(max_concurrent), C(tokens_per_day) and C(expires).
      spark_tls_certificate:
        type: str
        description: A certificate chain in PEM, as text or as the path of a file on the controller. With it the API speaks HTTPS only.
      spark_tls_key:
        type: str
        no_log: true
        description: Its private key, likewise, unless the certificate's file holds it too.
