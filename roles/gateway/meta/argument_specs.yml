---
argument_specs:
  main:
    short_description: Run HAProxy on the head as the cluster's one public address
    description: It asks for the API key, and spreads requests over the replicas that are ready.
    options:
      spark_api_port:
        type: int
        default: 8000
        description: The port of the OpenAI-compatible API on the head.
      spark_api_key:
        type: str
        no_log: true
        description: The API key. By default one is generated once and kept on the nodes.
      spark_tls_certificate:
        type: str
        description: A certificate chain in PEM, as text or as the path of a file on the controller. With it the API speaks HTTPS only.
      spark_tls_key:
        type: str
        no_log: true
        description: Its private key, likewise, unless the certificate's file holds it too.
