#!/bin/sh
# Makes the calls that kubetest2-tester-kops makes before its first test, and runs no test.
set -eu
[ "${1-}" != --help ] || exit 0
name=$(kubectl config current-context)
kops version --short
kops get cluster "$name" -ojson --full >/dev/null
kops get instancegroups --name "$name" -ojson >/dev/null
kubectl get nodes
case " $* " in
*" --use-built-binaries"*) "$KUBETEST2_RUN_DIR/ginkgo" && "$KUBETEST2_RUN_DIR/e2e.test" ;;
esac
