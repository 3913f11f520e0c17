name: greeting
cluster: {topology: sno}
components: [greeter]
steps:
  - apply: {apiVersion: example.com/v1, kind: Greeting, metadata: {name: world}, spec: {name: World}}
  - expect: {resource: configmap/world, matches: {data: {text: "Hello, World!"}}}
  - expect: {resource: greeting/world, matches: {status: {greeted: World}}}
variants:
  repairs-drift:
    steps:
      - patch: {resource: configmap/world, with: {data: {text: Go away.}}}
      - expect: {resource: configmap/world, matches: {data: {text: "Hello, World!"}}}
  survives-a-crash:
    steps:
      - fault: {type: crashAfterWrite, component: greeter, resource: configmaps}
      - patch: {resource: greeting/world, with: {spec: {name: Moon}}}
      - expect: {resource: greeting/world, matches: {status: {greeted: Moon}}}
  cleans-up:
    steps:
      - delete: greeting/world
      - expect: {resource: configmap/world, absent: true}
