topowatch_venv: "{{ topowatch_root }}/opt/topowatch"
topowatch_etc: "{{ topowatch_root }}/etc/topowatch"
topowatch_live: "{{ topowatch_manage_services | bool and topowatch_root == '' }}"
topowatch_extras: "{{ '[collector,postgres]' if topowatch_service == 'collector' else '' }}"
topowatch_units:
  agent: [topowatch-agent.service, topowatch-acs.service, topowatch-acs.timer]
  collector: [topowatch-collector.service]
topowatch_collector_toml: |
  # Written by Ansible.
  listen = {{ topowatch_listen | to_json }}
  {% if topowatch_tls_cert_file %}
  tls_cert_file = "tls.crt"
  tls_key_file = "tls.key"
  {% endif %}
  {{ topowatch_collector_settings }}
