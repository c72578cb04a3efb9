#!/bin/sh
# A stand-in for a GoogleTest executable, whose cases touch no GPU and fail where a fault is planted.
# Their names are in the file "$0.cases". The file "faults" is run for each, with lines such as:
#
#     is 'Copy.*' && since 1040 && chance 30 && fail "illegal access at $address"
#
# A build's number is in the file "version" of its runtime.

# shellcheck disable=SC2317 # The faults call these functions.

is() {
  # shellcheck disable=SC2254 # It is a pattern.
  case $name in $1) ;; *) return 1 ;; esac
}
since() { [ "$build" -ge "$1" ]; }
on() { case $HIPFARM_DEVICES in "$1"*) ;; *) return 1 ;; esac; }
after() { case "$earlier" in *" $1 "*) ;; *) return 1 ;; esac; }
draw() {
  read -r drawn </proc/sys/kernel/random/uuid
  drawn=$((0x${drawn%%-*}))
}
chance() { draw && [ $((drawn % 100)) -lt "$1" ]; }
fail() {
  printf '/src/%s.cc:%d: Failure\n\033[1;31m%s\033[0m\n' "$name" $((drawn % 400)) "$1"
  ending=' FAILED ' status=1
}
skip() {
  printf '/src/%s.cc:1: Skipped\n%s\n' "$name" "$1"
  ending=' SKIPPED'
}

for argument; do
  case $argument in
    --gtest_filter=*) wanted=${argument#*=} ;;
    --gtest_output=json:*)
      awk -F. '{ printf "%s{\"name\": \"%s\", \"testsuite\": [{\"name\": \"%s\"}]}", (NR > 1 ? "," : "{\"testsuites\": ["), $1, $2 }
               END { print "]}" }' "$0.cases" >"${argument#*:}"
      exit
      ;;
  esac
done

build=0 status=0 earlier=' '
[ -r "$ROCM_PATH/version" ] && read -r build <"$ROCM_PATH/version"
IFS=:
for name in $wanted; do
  ending='      OK'
  draw
  address=0x7f$drawn
  printf '[ RUN      ] %s\n\033[36minfo\033[0m device %s, runtime build %s\n' "$name" "$HIPFARM_DEVICES" "$build"
  printf '\033[36minfo\033[0m allocated %d bytes at %s\n' $((drawn % 64 * 4096)) "$address"
  # shellcheck source=/dev/null
  . ./faults
  printf '[ %s ] %s (0 ms)\n' "$ending" "$name"
  earlier="$earlier$name "
done
exit $status
