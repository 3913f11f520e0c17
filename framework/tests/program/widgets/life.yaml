# One scenario for all the controllers. It knows nothing of their bugs.
name: life
cluster: {topology: sno}
components: [CONTROLLER]
steps:
  - apply: {apiVersion: example.com/v1, kind: Widget, metadata: {name: kept}, spec: {size: 1}}
  - apply: {apiVersion: example.com/v1, kind: Widget, metadata: {name: dropped}, spec: {size: 1}}
  - expect: {resource: widgets, count: 2, matches: {status: {size: 1}}, for: 5s, within: 30m}
  - patch: {resource: widget/kept, with: {spec: {size: 2}}}
  - expect: {resource: widget/kept, matches: {status: {size: 2}}, for: 5s, within: 30m}
  - delete: {resource: widget/dropped, within: 30m}
