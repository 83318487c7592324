---
# Moves spark_api_address off the nodes in gateway_leaving, if another can take it. No connection is cut.
- name: Keep the nodes that leave from taking the API's address
  gb10.cluster._node:
    call: gateway.address
    action: withdraw
  when: inventory_hostname in gateway_leaving
  register: _gateway_withdrawn

- name: Move the address
  vars:
    gateway_timeout: "{{ _preflight_inventory.drain_timeout }}"
    gateway_moves: "{{ lookup('gb10.cluster._by_host', '_gateway_withdrawn').values() | selectattr('move', 'defined') | list }}"
    gateway_move: "{{ gateway_moves[0].move }}"
  when: gateway_moves | length > 0
  block:
    - name: Pass open connections on to the node that has them
      gb10.cluster._node:
        call: gateway.address
        action: relay
        request:
          rules: "{{ lookup('ansible.builtin.template', 'relay.nft.j2') }}"
      when: inventory_hostname not in gateway_leaving
      register: _gateway_heir

    - name: Give the API's address up, and let its connections finish
      gb10.cluster._node:
        call: gateway.address
        action: give_up
        request:
          rules: "{{ lookup('ansible.builtin.template', 'silence.nft.j2') }}"
          timeout: "{{ _preflight_inventory.drain_timeout }}"
      when:
        - _gateway_withdrawn.move is defined
        - lookup('gb10.cluster._by_host', '_gateway_heir').values() | map(attribute='is_fit', default=false) is any
      register: _gateway_given_up

    - name: Say what was cut off
      gb10.cluster._leaving:
        step: handed_over
        cut: "{{ _gateway_given_up.cut }}"
      when: _gateway_given_up.cut | default(0) > 0

- name: Stand by for the address again
  gb10.cluster._node:
    call: gateway.address
    action: stand_by
