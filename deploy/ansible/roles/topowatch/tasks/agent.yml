- name: Read the agents' token from the collector
  ansible.builtin.slurp:
    src: "{{ hostvars[topowatch_collector_host].topowatch_root | default('') }}/var/lib/topowatch/agent.token"
  delegate_to: "{{ topowatch_collector_host }}"
  run_once: true
  register: topowatch_token
  failed_when: false
  no_log: true
  when: topowatch_agent_token == ''

- name: Check that there is a token
  ansible.builtin.assert:
    that: topowatch_agent_token != '' or topowatch_token.content is defined or ansible_check_mode
    fail_msg: "{{ topowatch_collector_host }} has no /var/lib/topowatch/agent.token; start the collector, or set topowatch_agent_token"
    quiet: true

# Only root reads these two. The unit hands them to the agent as credentials.
- name: Install the token
  ansible.builtin.copy:
    content: "{{ (topowatch_agent_token or topowatch_token.content | default('') | b64decode) | trim }}\n"
    dest: "{{ topowatch_etc }}/agent.token"
    mode: "0600"
  no_log: true
  diff: false
  notify: Restart topowatch

- name: Install the site key
  ansible.builtin.copy:
    src: "{{ topowatch_site_key_file }}"
    dest: "{{ topowatch_etc }}/site.key"
    mode: "0600"
  no_log: true
  diff: false
  notify: Restart topowatch

- name: Install the CA certificate
  ansible.builtin.copy:
    src: "{{ topowatch_ca_file }}"
    dest: "{{ topowatch_etc }}/ca.pem"
    mode: "0644"
  when: topowatch_ca_file != ''

- name: Write agent.toml, if the agent accepts it
  ansible.builtin.copy:
    content: |
      # Written by Ansible.
      collector = {{ topowatch_collector_url | to_json }}
      {% if topowatch_ca_file %}
      ca_file = "ca.pem"
      {% endif %}
      {{ topowatch_agent_settings }}
    dest: "{{ topowatch_etc }}/agent.toml"
    mode: "0644"
    validate: "{{ topowatch_venv | quote }}/bin/topowatch agent id --config %s"
  environment:
    CREDENTIALS_DIRECTORY: "{{ topowatch_etc }}"
  notify: Restart topowatch

- name: Install the Slurm scripts
  ansible.builtin.copy:
    src: "{{ topowatch_checkout }}/deploy/slurm/"
    dest: "{{ topowatch_venv }}/slurm/"
    mode: "0755"
    directory_mode: "0755"

- name: Set or remove the cap on drained nodes
  ansible.builtin.lineinfile:
    path: "{{ topowatch_etc }}/slurm.env"
    regexp: ^MAX_DRAINED=
    line: MAX_DRAINED={{ topowatch_slurm_max_drained | int }}
    state: "{{ 'absent' if topowatch_slurm_max_drained == '' else 'present' }}"
    create: true
    mode: "0644"
