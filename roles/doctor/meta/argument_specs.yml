---
argument_specs:
  main:
    short_description: Collect evidence from all nodes, name the earliest real error, and write a bundle for a bug report
    options:
      spark_doctor_bundle:
        type: str
        description: Where on the controller the bundle goes. The default is a dated file in the current folder.
