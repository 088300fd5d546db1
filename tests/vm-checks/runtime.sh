# shellcheck shell=sh
# A script stands for the kubelet. The cluster tier has the real one.

kill -STOP "$(cat /tmp/kubelet.pid)"
wait_for_fault runtime kubelet Hung
kill -CONT "$(cat /tmp/kubelet.pid)"
wait_for_health runtime

# restart_kubelet SECONDS_AWAY fault|warning
restart_kubelet() {
  kill "$(cat /tmp/kubelet.pid)"
  sleep "$1"
  start_kubelet
  sleep 1
  scrape_has "plimsoll_$2{check=\"runtime-fault\",component=\"kubelet\",reason=\"Restarting\""
}
wait_until restart_kubelet 0 warning
expect_faults runtime 0
wait_until restart_kubelet 2 fault
wait_for_health runtime
kill "$(cat /tmp/kubelet.pid)"
