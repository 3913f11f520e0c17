name: operator/tuned-language
description: The agent reads a profile as TuneD does. An entry without `machineConfigLabels` shows the result and reboots nothing.
tags: [operator]
cluster:
  release: "4.16"
  nodes: [{role: master, hardware: {cpus: 40}}]
  day0:
    apiVersion: machineconfiguration.openshift.io/v1
    kind: MachineConfig
    metadata: {name: 60-variables, labels: {machineconfiguration.openshift.io/role: master}}
    spec:
      config:
        ignition: {version: 3.2.0}
        storage:
          files:
            - {path: /etc/tuned/vars.conf, contents: {source: "data:,%23%20mine%0Acores=2-3%0A"}}
            - {path: /etc/tuned/bad.conf, contents: {source: "data:,a=1%0Ab=2%0Aoops%0A"}}
            - {path: /etc/tuned/word, contents: {source: "data:,hello%0A"}}
components: [node-tuning]
values: {own: openshift-cluster-node-tuning-operator}
invariants:
  - never: {resource: mc, matches: {metadata: {name: 50-nto-master}}}
steps:
  - apply:
      apiVersion: tuned.openshift.io/v1
      kind: Tuned
      metadata: {name: trial, namespace: $(own)}
      spec:
        profile:
          - {name: trial, data: "[main]"}
          - {name: parent, data: "[bootloader]\ncmdline_a=a\ncmdline_b=b\n[rt]\ntype=bootloader\nuname_regex=rt\ncmdline=rt"}
          - {name: loop, data: "[main]\ninclude=trial,parent\n[bootloader]\ncmdline_loop=loop"}
          - {name: network-latency, data: "[main]\ninclude=network-latency\n[bootloader]\ncmdline_mine=mine"}
        recommend: [{profile: trial, priority: 10}]

  # Includes
  - name: a key that is overridden keeps its place, and a section keeps its condition
    include: steps/evaluates.yaml
    values:
      data: "[main]\ninclude=parent\n[bootloader]\ncmdline_c=c\ncmdline_a=+A\n[rt]\ntype=bootloader\ncmdline_d=d"
      arguments: A b c
  - include: steps/evaluates.yaml
    values: {data: "[main]\ninclude=parent\n[bootloader]\nreplace=true\ncmdline_c=c", arguments: c}
  - include: steps/evaluates.yaml
    values: {data: "[main]\ninclude=parent\n[bootloader]\ndrop=cmdline_a\ncmdline_c=c", arguments: b c}
  - include: steps/evaluates.yaml
    values: {data: "[main]\ninclude=parent\n[bootloader]\nenabled=false\ncmdline_c=c", arguments: ""}
  - name: each file loads once, a missing one may be optional, and a profile can include the built-in one that it shadows
    include: steps/evaluates.yaml
    values:
      data: "[main]\ninclude=-absent; loop, network-latency, parent,"
      arguments: a b loop skew_tick=1 tsc=reliable rcupdate.rcu_normal_after_boot=1 mine
  - include: steps/evaluates.yaml
    values:
      data: "[main]\ninclude=cpu-partitioning\n[variables]\nisolated_cores=2-39"
      arguments: >-
        skew_tick=1 tsc=reliable rcupdate.rcu_normal_after_boot=1 mine nohz=on nohz_full=2-39 rcu_nocbs=2-39
        tuned.non_isolcpus=00000003 intel_pstate=disable nosoftlockup

  # Syntax
  - include: steps/evaluates.yaml
    values:
      data: |
        # A comment
        [bootloader]
        ; Another
        cmdline = a ab a b#c b#c # and a third

             continued
            further
        cmdline_minus=-a
          cmdline=c
        cmdline_escaped=\-z
        cmdline_quoted="q r"
        initrd_add_dir=/not/an/argument
        [second]
          type=bootloader
          cmdline=indented
        [on-linux]
        type=bootloader
        uname_regex=^Linux 5\.14
        cmdline=linux
        [on-no-cpu]
        type=bootloader
        cpuinfo_regex=no such processor
        cmdline=never
      arguments: ab b#c b#c continued further -z q r indented linux

  # Variables and functions
  - include: steps/evaluates.yaml
    values:
      data: |
        [variables]
        include=/etc/tuned/vars.conf
        mask=${f:cpulist2hex:${cores}}
        check=${f:assertion:it is equal:a:a}${f:assertion_non_equal:it differs:a:b}
        [bootloader]
        cmdline=mask=${mask}${check}
          unpack=${f:cpulist_unpack:0-4,^2,!3:0x100}
          pack=${f:cpulist_pack:1,2,3,7}
          invert=${f:cpulist_invert:1-38}
          online=${f:cpulist_online:38-45}
          hex=${f:cpulist2hex:0,39}
          hex_invert=${f:cpulist2hex_invert:4-39}
          list=${f:hex2cpulist:00000001,00000006}
          search=${f:regex_search_ternary:${f:exec:uname:-r}:^5:yes:no},${f:regex_search_ternary:a:b:yes:no}
          strip=${f:strip: a\:b :c }.
          cat=${f:exec:cat:/etc/tuned/word}.
          escaped=\${mask}
      arguments: >-
        mask=0000000c unpack=0,1,4,8 pack=1-3,7 invert=0,39 online=38,39 hex=00000080,00000001 hex_invert=0000000f
        list=1,2,32 search=yes,no strip=a:b c. cat=hello. escaped=${mask}

  # Mistakes
  - include: steps/cannot-evaluate.yaml
    values: {data: "[main]\n\nwhat", why: 'profile "trial", line 3: expected key=value'}
  - include: steps/cannot-evaluate.yaml
    values: {data: "a=1", why: 'profile "trial", line 1: a key comes before the first [section]'}
  - include: steps/cannot-evaluate.yaml
    values: {data: "[main", why: 'profile "trial", line 1: the section''s name has no closing ]'}
  - include: steps/cannot-evaluate.yaml
    values: {data: "[variables]\ninclude=/etc/tuned/bad.conf", why: "[variables] include: /etc/tuned/bad.conf, line 3: expected key=value"}
  - include: steps/cannot-evaluate.yaml
    values: {data: "[bootloader]\ncmdline=${typo}", why: "[bootloader] cmdline: ${typo} is not defined"}
  - include: steps/cannot-evaluate.yaml
    values: {data: "[sysctl]\nvm.swappiness=${f:nope:1}", why: "[sysctl] vm.swappiness: nope: there is no such function with 1 arguments"}
  - include: steps/cannot-evaluate.yaml
    values: {data: "[sysctl]\nuname_regex=(", why: '[sysctl] uname_regex: "(" is not a supported regular expression'}
  - include: steps/cannot-evaluate.yaml
    values:
      data: "[main]\ninclude=cpu-partitioning"
      why: '[variables] check_set: assertion_non_equal: "isolated_cores is set" does not hold'
  - include: steps/cannot-evaluate.yaml
    values:
      data: "[variables]\nx=${f:exec:no-such-program}"
      why: {regex: '^\[variables\] x: exec: '}
  - include: steps/cannot-evaluate.yaml
    values:
      data: |
        [variables]
        a=${f:cpulist_unpack:0-8000}
        b=${a}${a}${a}${a}${a}${a}${a}${a}
        c=${b}${b}${b}${b}
      why: "[variables] c: the value expands to more than 1 MiB"
  - name: through all those mistakes, the last good arguments stayed
    expect:
      resource: node/master-0
      matches: {metadata: {annotations: {tuned.openshift.io/bootcmdline: {regex: ^mask=0000000c}}}}
      for: 1m
