- name: Restart topowatch
  ansible.builtin.systemd:
    name: topowatch-{{ topowatch_service }}
    state: restarted
    daemon_reload: true
  when: topowatch_live and not ansible_check_mode
