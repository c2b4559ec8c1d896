- name: Check the variables
  ansible.builtin.assert:
    that:
      - topowatch_service in ['agent', 'collector']
      - topowatch_service != 'agent' or topowatch_collector_url | length > 0
      - topowatch_service != 'agent' or topowatch_site_key_file is file
      - topowatch_service != 'agent' or topowatch_agent_token != '' or topowatch_collector_host != ''
      - topowatch_service != 'collector' or topowatch_tls_cert_file == '' or topowatch_tls_key_file is file
    fail_msg: A variable is missing, or names no file; see the assertion, and docs/ansible.md
    quiet: true

- name: Make the system's directories where they are missing
  ansible.builtin.file:
    path: "{{ topowatch_root }}{{ item }}"
    state: directory
  loop: [/opt, /usr/local/bin, /etc/sysusers.d, /etc/systemd/system]

- name: Make topowatch's directories
  ansible.builtin.file:
    path: "{{ item }}"
    state: directory
    mode: "0755"
  loop: ["{{ topowatch_venv }}", "{{ topowatch_etc }}"]

- name: Install the program
  ansible.builtin.import_tasks: install.yml

- name: Declare the services' users
  ansible.builtin.copy:
    src: "{{ topowatch_checkout }}/deploy/systemd/topowatch.sysusers"
    dest: "{{ topowatch_root }}/etc/sysusers.d/topowatch.conf"
    mode: "0644"

- name: Create the services' users
  ansible.builtin.command: systemd-sysusers topowatch.conf
  register: topowatch_sysusers
  changed_when: "'Creating' in topowatch_sysusers.stderr"
  when: topowatch_live

- name: Configure the {{ topowatch_service }}
  ansible.builtin.include_tasks: "{{ topowatch_service }}.yml"

- name: Install the units
  ansible.builtin.copy:
    src: "{{ topowatch_checkout }}/deploy/systemd/{{ item }}"
    dest: "{{ topowatch_root }}/etc/systemd/system/{{ item }}"
    mode: "0644"
  loop: "{{ topowatch_units[topowatch_service] }}"
  notify: Restart topowatch

- name: Restart now, so that a new service is not started twice
  ansible.builtin.meta: flush_handlers

- name: Enable and start the service
  ansible.builtin.systemd:
    name: topowatch-{{ topowatch_service }}
    enabled: true
    state: started
  when: topowatch_live
  # A dry run has not installed the unit.
  ignore_errors: "{{ ansible_check_mode }}"

- name: Wait until the collector listens, and so has made its tokens
  ansible.builtin.wait_for:
    host: "{{ topowatch_listen.rpartition(':')[0].strip('[]') | regex_replace('^(0.0.0.0|::|)$', 'localhost') }}"
    port: "{{ topowatch_listen.rpartition(':')[2] | int }}"
    timeout: 120
    msg: The collector did not come up; see `journalctl -u topowatch-collector`
  when: topowatch_live and topowatch_service == 'collector' and not ansible_check_mode
