- name: List the wheels
  ansible.builtin.find:
    paths: "{{ topowatch_wheels }}"
    patterns: "{{ 'topowatch-*.whl' if topowatch_index_url else '*.whl' }}"
    get_checksum: true
  delegate_to: localhost
  become: false
  register: topowatch_found

# The checksums tell a new build from the installed one even where the version is the same.
- name: Name the build
  ansible.builtin.set_fact:
    topowatch_build: "{{ topowatch_found.files | map(attribute='checksum') | sort | join | hash('sha256') }}"
    topowatch_own_wheels: "{{ topowatch_found.files | map(attribute='path') | map('basename') | select('match', 'topowatch-') | list }}"

- name: Check the wheels
  ansible.builtin.assert:
    that: topowatch_own_wheels | length == 1
    fail_msg: "{{ topowatch_wheels }} must hold one wheel of topowatch; run `make wheels`"
    quiet: true

- name: Read which build is installed
  ansible.builtin.slurp:
    src: "{{ topowatch_venv }}/{{ topowatch_service }}.build"
  register: topowatch_installed
  failed_when: false

- name: Install the build
  when: topowatch_installed.content | default('') | b64decode != topowatch_build
  block:
    - name: Copy the wheels
      ansible.builtin.copy:
        src: "{{ item }}"
        dest: "{{ topowatch_venv }}/wheels/"
        mode: "0644"
      loop: "{{ topowatch_found.files | map(attribute='path') | list }}"

    # topowatch itself always comes from its file, so that no package of that name on an index can stand in for it.
    - name: Install into the virtual environment
      ansible.builtin.shell:
        chdir: "{{ topowatch_venv }}"
        cmd: >-
          umask 022 && {{ topowatch_python | quote }} -m venv . &&
          bin/python -m pip install --quiet --no-input --disable-pip-version-check --force-reinstall
          {{ '' if topowatch_index_url else '--no-index --find-links wheels' }}
          {{ ('wheels/' ~ topowatch_own_wheels[0] ~ topowatch_extras) | quote }}
      environment: "{{ {'PIP_INDEX_URL': topowatch_index_url} if topowatch_index_url else {} }}"
      no_log: "{{ '@' in topowatch_index_url }}"
      changed_when: true
      when: not ansible_check_mode
      notify: Restart topowatch

    - name: Record the build
      ansible.builtin.copy:
        content: "{{ topowatch_build }}"
        dest: "{{ topowatch_venv }}/{{ topowatch_service }}.build"
        mode: "0644"
  always:
    - name: Remove the wheels
      ansible.builtin.file:
        path: "{{ topowatch_venv }}/wheels"
        state: absent

- name: Link the command
  ansible.builtin.file:
    src: "{{ topowatch_venv }}/bin/topowatch"
    dest: "{{ topowatch_root }}/usr/local/bin/topowatch"
    state: link
    follow: false
    force: "{{ ansible_check_mode }}"
