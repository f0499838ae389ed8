#!/bin/sh
# A make that leaves the files that the builds of kops and Kubernetes leave. Any other target goes to the real make.
set -eu
real_make() { PATH=$(echo "$PATH" | tr : '\n' | grep -vxF "${0%/*}" | paste -sd: -) exec make "$@"; }
case " $* " in
*" gcs-publish-ci "* | *" release "* | *" quick-release-images "* | *" WHAT="*e2e.test*) ;;
*) real_make "$@" ;;
esac
if [ "$1" = -C ]; then cd "$2" && shift 2; fi
[ ! -e broken ] || { echo "make: *** [$1] Error 1" >&2; exit 2; }
echo "make $*"

# Several builds may share a folder, so no file is ever seen half written.
put() { mkdir -p "${1%/*}" && cat >"$1.$$" && chmod +x "$1.$$" && mv "$1.$$" "$1"; }
programs() { dir=$1 && shift && for name; do printf '#!/bin/sh\necho built %s\n' "$name" | put "$dir/$name"; done; }
arch=${KUBE_BUILD_PLATFORMS:-linux/amd64}
arch=${arch#linux/}

case $1 in
gcs-publish-ci)
  version=1.36.0+abcdef0
  [ -e .build/dist/linux/amd64/kops ] || put .build/dist/linux/amd64/kops <"${0%/*}/kops"
  for arch in amd64 arm64; do
    programs ".build/upload/kops/$version/linux/$arch" nodeup nodeup.sha256
  done
  gcloud storage cp --no-clobber --recursive .build/upload/kops/* "$GCS_LOCATION"
  echo "https://storage.googleapis.com/${GCS_LOCATION#gs://}/$version" | put .build/upload/latest-ci.txt
  ;;
release)
  programs "_output/release-stage/server/linux-$arch/kubernetes/server/bin" kubelet kubectl kube-apiserver.tar
  programs _output/release-tars "kubernetes-test-linux-$arch.tar.gz"
  programs "_output/dockerized/bin/linux/$arch" e2e.test ginkgo
  put "_output/dockerized/bin/linux/$arch/kubectl" <"$(command -v kubectl)"
  hack/print-workspace-status.sh | cut -d' ' -f2 | put _output/release-stage/full/kubernetes/version
  ;;
quick-release-images)
  for arch in amd64 arm64; do
    programs "_output/dockerized/bin/linux/$arch" kubeadm kubelet
    [ -e "_output/dockerized/bin/linux/$arch/kubectl" ] || programs "_output/dockerized/bin/linux/$arch" kubectl
    for name in kube-apiserver kube-controller-manager kube-scheduler kube-proxy; do
      echo "[{\"RepoTags\": [\"example.test/$name-$arch:dev\"]}]" | put "_output/$$/manifest.json"
      tar -C "_output/$$" -cf - manifest.json | put "_output/release-images/$arch/$name.tar"
    done
  done
  ;;
all)
  programs _output/bin e2e.test ginkgo
  put _output/bin/kubectl <"$(command -v kubectl)"
  ;;
esac
