#!/bin/sh
# Runs a command behind a firewall that silently drops everything, in both IP families.
# Needs new network and mount namespaces. $1 is a resolv.conf to use.
set -eu
ip -batch - <<END
link set lo up
link add guest type veth peer name wall address 02:00:00:00:00:01
link set guest up
link set wall up
address add 10.0.2.15/24 dev guest
address add fd00:2::15/64 dev guest nodad
neighbour add 10.0.2.1 lladdr 02:00:00:00:00:01 dev guest
neighbour add fd00:2::1 lladdr 02:00:00:00:00:01 dev guest
route add default via 10.0.2.1
route add default via fd00:2::1
END
nft 'add table netdev wall
     add chain netdev wall in { type filter hook ingress device wall priority 0; policy drop; }'
mount --bind "$1" /etc/resolv.conf
shift
exec "$@"
