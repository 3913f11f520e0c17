name: executable/render
description: The commands that work on files read what people save, write what an installer needs, and say what is wrong.
cluster: {topology: none}
values:
  # Each script starts in an empty folder, with a profile in `in/p.yaml` and a machine of six CPUs in `machine`.
  start: |
    cd "$TMPDIR"
    mkdir -p in machine/sys/devices/system/cpu machine/proc/sys/kernel
    echo 0-5 >machine/sys/devices/system/cpu/online
    echo 5.14.0 >machine/proc/sys/kernel/osrelease
    profile='{"apiVersion": "performance.openshift.io/v2", "kind": "PerformanceProfile", "metadata": {"name": "p"},
      "spec": {"cpu": {"reserved": "0-1", "isolated": "2-3"}, "nodeSelector": {"node-role.kubernetes.io/worker": ""}}}'
    echo "$profile" >in/p.yaml
    edit() { echo "$profile" | sed "$1" >in/p.yaml; }
    run() { rm -rf out; node-tuning "$@" --asset-input-dir in --asset-output-dir out 2>log; }
    works() { run "$@" || { cat log; exit 1; }; }
    fails() { if run "$@" || [ -e out ]; then echo "it did not fail, or left output: $*"; exit 1; fi; }
    has() { grep -qF -- "$2" $1 || { cat $1; echo "$1 lacks: $2"; exit 1; }; }
    lacks() { if grep -F -- "$2" $1; then echo "$1 has: $2"; exit 1; fi; }
    pool() { echo "{apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfigPool, metadata: $1,
      spec: {nodeSelector: {matchLabels: {node-role.kubernetes.io/worker: ''}}}}" >in/pool.yaml; }
    tuned() { printf '%s' '{"apiVersion": "tuned.openshift.io/v1", "kind": "Tuned", "metadata": {"name": "t"}, "spec": {
      "recommend": [{"profile": "t", "priority": 1, "machineConfigLabels": {"machineconfiguration.openshift.io/role": "master"}}],
      "profile": [{"name": "t", "data": "'"$1"'"}'"$2"']}}' >in/t.json; }
steps:
  - name: a profile renders the same however its file was saved
    script: |
      $(start)
      works render
      ls out | xargs >names
      has names 'p_kubeletconfig.yaml p_machineconfig.yaml p_node.yaml p_runtimeclass.yaml p_tuned.yaml'
      lacks log WARN
      mv out clean
      same() { works render; diff -r clean out; }
      echo "{\"kind\": \"List\", \"items\": [null, $profile]}" >in/p.yaml; same
      lacks log WARN
      edit 's/"kind"/"items": [], "kind"/'; same
      printf '\357\273\277---\r\n# empty\r\n---\r\n%s\r\n' "$profile" >in/p.yaml; same
      { printf '\377\376'; echo "$profile" | iconv -t UTF-16LE; } >in/p.yaml; same
      { printf '\376\377'; echo "$profile" | iconv -t UTF-16BE; } >in/p.yaml; same

      mkdir in/deeper; mv in/p.yaml in/deeper
      echo 'Not: a: manifest' | tee in/.swap.yaml >in/README
      echo 'replicas: 3' >in/values.yaml
      echo '{apiVersion: example.com/v1, kind: PerformanceProfile, metadata: {name: other}}' >in/foreign.yaml
      echo "$profile" | sed s/2-3/3/ >in/second.yaml
      same
      has log 'skipping in/README'
      has log 'in/values.yaml: skipping a document'
      has log 'PerformanceProfile "p" is given more than once'

  - name: a mistake is reported with its file, its object and its cause
    script: |
      $(start)
      edit s/2-3/3-2/; fails render
      has log 'error: in/p.yaml: PerformanceProfile "p": spec.cpu.isolated: the range "3-2" ends before it starts'
      edit s,/v2,/v1,; fails render; has log 'and must be performance.openshift.io/v2'
      edit 's/"apiVersion"/"x"/'; fails render; has log 'apiVersion is ""'
      edit 's/"kind"/"x"/'; fails render; has log 'in/p.yaml: an object has no kind'
      edit 's,"p","../p",'; fails render; has log 'metadata.name must be'
      edit 's/"p"/""/'; fails render; has log 'metadata.name must be'
      edit 's/"cpu"/"hugepages": {"pages": [{"size": "4M", "count": 1, "node": 0}]}, &/'; fails render; has log 'neither 1G nor 2M'
      echo 'Not: a: manifest' >in/p.yaml; fails render; has log 'error: in/p.yaml'

      edit 's/"cpu"/"additionalKernelArgs": [], "hugepages": {"pages": [{"size": "2M", "count": 1, "numa": 1}]}, &/'; works render
      has log 'ignoring the unknown field spec.hugepages.pages[0].numa'
      lacks log additionalKernelArgs
      pool '{name: second}'; fails render; has log 'more than one MCP found'

  - name: owners and labels
    script: |
      $(start)
      fails render --owner-ref k8s; has log 'needs metadata.uid'
      works render --owner-ref k8s --owner-uid u-1; has out/p_tuned.yaml 'uid: u-1'
      works render --owner-ref none; lacks 'out/*' owner
      pool '{name: worker}'; works render; has out/p_kubeletconfig.yaml pools.operator.machineconfiguration.openshift.io/worker
      pool '{name: worker, labels: {team: radio}}'; works render; has out/p_kubeletconfig.yaml 'team: radio'
      edit 's/"cpu"/"machineConfigLabel": {"team": "radio"}, &/'; works render
      has out/p_machineconfig.yaml 'team: radio'
      has out/p_tuned.yaml 'team: radio'

  - name: kernel arguments come from the machine, and a profile's programs run only by agreement
    script: |
      $(start)
      unset CLUSTER_NODE_TUNED_BOOTSTRAP_SAFE_ENV
      tuned '[bootloader]\ncmdline=${f:exec:echo:quiet} on-${f:exec:uname:-r} ${f:virt_check:guest:metal}'
      fails render-bootcmd-mc --mcp-name worker --root machine; has log 'set CLUSTER_NODE_TUNED_BOOTSTRAP_SAFE_ENV to agree'
      fails render --in-place-pool master --root machine; has log 'not allowed to run echo'

      export CLUSTER_NODE_TUNED_BOOTSTRAP_SAFE_ENV=1
      works render-bootcmd-mc --mcp-name worker --root machine
      has out/openshift-node-performance-p_machineconfig_kargs.yaml systemd.cpu_affinity=0,1,4,5
      fails render-bootcmd-mc --mcp-name radio --root machine; has log 'there is no MachineConfigPool named "radio"'
      fails render-bootcmd-mc --mcp-name worker --root nowhere; has log '--root nowhere is not a folder'
      master() { $1 render-bootcmd-mc --mcp-name master --root machine; }
      echo 'flags : fpu sse' >machine/proc/cpuinfo; master works
      for word in 50-nto-master quiet on-5.14.0 metal; do has 'out/*' $word; done
      echo 'flags : fpu hypervisor' >machine/proc/cpuinfo; master works; has 'out/*' guest
      tuned '[main]'; master works; has log 'nothing to render'

      chain() { for n in `seq $1`; do printf ',{"name": "%s", "data": "[main]\\ninclude=-%s"}' $n $((n + 1)); done; }
      tuned '[main]\ninclude=1' "`chain 63`"; master works
      tuned '[main]\ninclude=1' "`chain 64`"; master fails; has log 'nested too deeply'
      echo "$profile" | sed 's/"p"/"q"/' >in/q.yaml
      fails render-bootcmd-mc --mcp-name worker --root machine; has log 'pool worker already has a PerformanceProfile'

  - name: the install manifests have the image and the version that are asked for
    script: |
      $(start)
      node-tuning manifests --image example.com/tuning:1 --release-version 4.15.2 >log
      has log 'image: "example.com/tuning:1"'
      has log 'version: "4.15.2"'
      has log 'name: performanceprofiles.performance.openshift.io'
