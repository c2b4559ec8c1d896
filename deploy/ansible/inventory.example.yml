all:
  vars:
    topowatch_secrets: "{{ lookup('ansible.builtin.env', 'HOME') }}/topowatch-secrets"
  children:
    topowatch_collector:
      hosts:
        collector.example.org:
      vars:
        topowatch_tls_cert_file: "{{ topowatch_secrets }}/tls.crt"
        topowatch_tls_key_file: "{{ topowatch_secrets }}/tls.key"
    topowatch_agents:
      hosts:
        gpu[001:016]:
      vars:
        topowatch_collector_url: https://collector.example.org:9473
        topowatch_ca_file: "{{ topowatch_secrets }}/site-ca.pem"
        topowatch_site_key_file: "{{ topowatch_secrets }}/site.key"
        topowatch_agent_settings: |
          [probes]
          run = ["ib-write", "ib-latency"]
