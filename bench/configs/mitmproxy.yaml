# mitmproxy as a forward proxy that does egressd's work, with its fastest settings.
listen_host: 127.0.0.1
listen_port: @{port}
certs: ["@{folder}/leaf-and-key.pem"]
ssl_verify_upstream_trusted_ca: "@{folder}/ca.pem"
connection_strategy: lazy
upstream_cert: false
stream_large_bodies: 64k
block_list: ["/!~d ^@{host}$/403"]
modify_headers: ["/~q/Authorization/Bearer @{token}"]
