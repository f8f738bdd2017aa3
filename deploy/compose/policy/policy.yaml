# The Compose file's policy. The router puts a change in force within seconds.
owners:
  on-call: {notify: [{alertmanager: "http://alertmanager:9093"}]}
  engineering: {notify: [{alertmanager: "http://alertmanager:9093"}]}
  business: {notify: [{alertmanager: "http://alertmanager:9093"}]}
  ai-reviewers: {notify: [{alertmanager: "http://alertmanager:9093"}]}
