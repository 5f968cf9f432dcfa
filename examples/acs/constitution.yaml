interlock: 1
manifest: manifest.yaml
rules:
  - {id: desk, effect: allow, tools: [lookup, refund]}
