# ansible-playbook -i inventory.yml site.yml
# The collector comes first, since it makes the token that the agents need.
- name: Set up the collector
  hosts: topowatch_collector
  become: true
  gather_facts: false
  force_handlers: true
  roles:
    - role: topowatch
      vars:
        topowatch_service: collector

- name: Set up the agents
  hosts: topowatch_agents
  become: true
  gather_facts: false
  force_handlers: true
  roles:
    - role: topowatch
      vars:
        topowatch_service: agent
