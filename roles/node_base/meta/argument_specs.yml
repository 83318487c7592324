---
argument_specs:
  main:
    short_description: Private - the user, folders, packages and steps that the other roles share
    description: The other roles call this one. Its task files may change in any release; its variables are public.
    options:
      spark_download_env:
        type: dict
        default: {}
        no_log: true
        description: Variables for downloads only, such as C(https_proxy), C(HF_ENDPOINT) or C(SSL_CERT_FILE). The server never sees them.
      spark_dpkg_lock_timeout:
        type: int
        default: 300
        description: Seconds to wait for another program to release the dpkg lock.
      spark_lock_timeout:
        type: int
        default: 900
        description: Seconds after its last sign of life that a run from another controller counts as dead.
