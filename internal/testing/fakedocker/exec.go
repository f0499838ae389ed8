package fakedocker

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/phasegate/phasegate/internal/base/process"
)

const containerdConfig = `version = 2
[plugins."io.containerd.grpc.v1.cri".containerd]
snapshotter = "overlayfs"
`

func (e *Engine) exec(ctx context.Context, flags *pflag.FlagSet, args []string, stdin []byte) (string, error) {
	flags.Bool("privileged", false, "")
	flags.BoolP("interactive", "i", false, "")
	flags.SetInterspersed(false)
	if err := flags.Parse(args); err != nil {
		return "", err
	}
	c, err := e.container(flags.Arg(0))
	if err != nil {
		return "", err
	}
	argv := flags.Args()[1:]
	is := func(start string) bool { return strings.HasPrefix(strings.Join(argv, " "), start) }
	switch {
	case is("mkdir "), is("sh -c chmod "):
		return "", nil
	case is("chmod "), is("chown "), is("bash -c "), is("pkill containerd"), is("kubeadm config images list"),
		is("ctr --namespace=k8s.io content fetch"), is("ctr --namespace=k8s.io images tag"), is("ctr --namespace=k8s.io images list"):
		return "", nil // steps of a node image's build
	case is("ctr ") && bytes.HasSuffix(stdin, []byte(incomplete)):
		return "", errors.New("ctr: content digest sha256:0123456789abcdef: not found")
	case is("cat "):
		return c.read(argv[1])
	case is("cp /dev/stdin "):
		c.write(argv[2], string(stdin))
		return "", nil
	case is("sh -c tar "):
		return archiveOf("pods.log", "logs of "+c.name+"\n")
	case is("journalctl "):
		return "journal of " + c.name + "\n", nil
	case is("containerd config dump"):
		return containerdConfig, nil
	case is("ctr --namespace=k8s.io images import "), is("crictl images"):
		c.mu.Lock()
		defer c.mu.Unlock()
		if len(stdin) > 0 {
			c.images = append(c.images, string(stdin))
		}
		return strings.Join(c.images, "\n"), nil
	case is("kubeadm init "):
		return "Your Kubernetes control-plane has initialized successfully!\n", e.initialize(ctx, c)
	case is("kubeadm join "):
		return "", e.join(ctx, c)
	case is("kubeadm reset --force"):
		c.write(kubeletConfig, "")
		return "", nil
	case is("kubectl "):
		return e.kubectl(ctx, c, argv[1:], stdin)
	}
	return "", fmt.Errorf("the fake node cannot run %q", argv)
}

func archiveOf(name, content string) (string, error) {
	var archive strings.Builder
	writer := tar.NewWriter(&archive)
	headerErr := writer.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))})
	_, err := writer.Write([]byte(content))
	err = errors.Join(headerErr, err, writer.Close())
	return archive.String(), err
}

// kubectl is the real one.
func (e *Engine) kubectl(ctx context.Context, c *container, args []string, stdin []byte) (string, error) {
	running := e.clusterOf(c)
	flag := slices.Index(args, "--kubeconfig="+adminConfig)
	if _, err := c.read(adminConfig); err != nil || flag < 0 || running == nil {
		return "", errors.New("the connection to the server localhost:8080 was refused")
	} else if slices.Contains(args, "apply") && e.Has(ApplyFails) {
		return "", errors.New("error from server: etcdserver: request timed out")
	}
	args[flag] = "--kubeconfig=" + running.Dir.Kubeconfig()
	var output bytes.Buffer
	err := process.Run(ctx, process.Spec{
		Argv:  append([]string{filepath.Join(e.programs, "kubectl"), "--cache-dir=" + filepath.Join(string(running.Dir), "cache")}, args...),
		Stdin: bytes.NewReader(stdin), Stdout: &output, Stderr: &output,
	})
	return output.String(), err
}
