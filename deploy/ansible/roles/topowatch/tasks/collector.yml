# Only root reads these files. The unit hands them to the collector as credentials.
- name: Install the certificate and its key
  ansible.builtin.copy:
    src: "{{ item.value }}"
    dest: "{{ topowatch_etc }}/{{ item.key }}"
    mode: "0600"
  loop: "{{ {'tls.crt': topowatch_tls_cert_file, 'tls.key': topowatch_tls_key_file} | dict2items }}"
  no_log: true
  diff: false
  when: topowatch_tls_cert_file != ''
  notify: Restart topowatch

# The database's URL may hold a password, so the file is checked apart from the task that must stay silent.
- name: Check the collector's settings
  ansible.builtin.command:
    argv:
      - "{{ topowatch_venv }}/bin/python"
      - -c
      - |
        import sys
        from topowatch.configfile import load_config
        from topowatch.errors import ConfigError
        from topowatch_collector.config import CollectorConfig
        try:
            load_config("/dev/stdin", CollectorConfig)
        except ConfigError as error:
            sys.exit(str(error))
    stdin: "{{ topowatch_collector_toml }}"
  register: topowatch_checked
  changed_when: false
  failed_when: false
  no_log: true

- name: Refuse settings that the collector would
  ansible.builtin.fail:
    msg: "topowatch_collector_settings: {{ topowatch_checked.stderr | replace('/dev/stdin: ', '') }}"
  when: topowatch_checked.rc | default(0) != 0

- name: Write collector.toml
  ansible.builtin.copy:
    content: "{{ topowatch_collector_toml }}"
    dest: "{{ topowatch_etc }}/collector.toml"
    mode: "0600"
  no_log: true
  diff: false
  notify: Restart topowatch
