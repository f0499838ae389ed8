package fakedocker

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/pflag"
)

// inspection has docker's field names, for templates.
type inspection struct {
	Id     string //nolint:revive // docker's spelling
	Config struct {
		Image  string
		Labels map[string]string
	}
	NetworkSettings struct {
		Ports    map[string][]binding
		Networks map[string]struct{ IPAddress, GlobalIPv6Address string }
	}
}

type binding struct{ HostIp, HostPort string } //nolint:revive // docker's spelling

type container struct {
	inspection
	name string
	// listener is its published apiserver port.
	listener net.Listener

	mu     sync.Mutex
	files  map[string]string
	images []string
}

func (c *container) clusterName() string { return c.Config.Labels["io.x-k8s.kind.cluster"] }
func (c *container) role() string        { return c.Config.Labels["io.x-k8s.kind.role"] }

var (
	//go:embed default-cni.yaml
	defaultCNI string
	//go:embed default-storage.yaml
	defaultStorage string
)

func (e *Engine) container(name string) (*container, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.containers[name] == nil {
		return nil, fmt.Errorf("no such container: %s", name)
	}
	return e.containers[name], nil
}

func (e *Engine) run(ctx context.Context, flags *pflag.FlagSet, args []string) (string, error) {
	name := flags.String("name", "", "")
	labels := flags.StringArray("label", nil, "")
	published := flags.StringArray("publish", nil, "")
	for ignored := range strings.FieldsSeq("hostname security-opt tmpfs volume net restart cgroupns sysctl userns device user entrypoint platform") {
		flags.StringArray(ignored, nil, "")
	}
	for _, ignored := range []string{"privileged", "tty", "init"} {
		flags.Bool(ignored, false, "")
	}
	flags.BoolP("detach", "d", false, "")
	flags.StringArrayP("env", "e", nil, "")
	flags.SetInterspersed(false)
	if err := flags.Parse(args); err != nil {
		return "", err
	} else if e.Has(ControlPlaneRunFails) && strings.HasSuffix(*name, "-control-plane") {
		return "", errors.New("port is already allocated")
	} else if err := e.Outlast(ctx, SlowRun); err != nil {
		return "", err
	}
	c := &container{name: *name}
	c.Id = rand.Text()
	c.Config.Image = flags.Arg(0)
	c.Config.Labels = map[string]string{}
	for _, label := range *labels {
		key, value, _ := strings.Cut(label, "=")
		c.Config.Labels[key] = value
	}
	image, _, _ := strings.Cut(c.Config.Image, "@")
	c.files = map[string]string{
		"/kind/version":                    image[strings.LastIndex(image, ":")+1:],
		"/kind/manifests/default-cni.yaml": defaultCNI, "/kind/manifests/default-storage.yaml": defaultStorage,
		"/etc/containerd/config.toml": `sandbox_image = "example.test/pause:1"`,
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if built := e.images[c.Config.Image].release; built != "" {
		c.files["/kind/version"] = built
	}
	if e.containers[c.name] != nil {
		return "", fmt.Errorf("the container name %q is already in use", c.name)
	}
	c.NetworkSettings.Networks = map[string]struct{ IPAddress, GlobalIPv6Address string }{
		"kind": {IPAddress: fmt.Sprint("172.18.0.", len(e.containers)+2)},
	}
	for _, mapping := range *published {
		if address, ok := strings.CutSuffix(strings.ToLower(mapping), ":6443/tcp"); ok {
			if err := e.publish(c, address); err != nil {
				return "", err
			}
		}
	}
	e.containers[c.name] = c
	return c.Id + "\n", nil
}

func (e *Engine) publish(c *container, address string) (err error) {
	c.listener, err = net.Listen("tcp", address)
	if err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(address)
	c.NetworkSettings.Ports = map[string][]binding{"6443/tcp": {{host, port}}}
	go func() {
		for turn := 0; ; turn++ {
			client, err := c.listener.Accept()
			if err != nil {
				return
			}
			go forward(client, e.serversOf(c), turn)
		}
	}()
	return nil
}

// forward takes the servers in turn, passing by those that are down.
func forward(client net.Conn, servers []string, turn int) {
	defer client.Close()
	for i := range servers {
		server, err := net.Dial("tcp", strings.TrimPrefix(servers[(turn+i)%len(servers)], "https://"))
		if err != nil {
			continue
		}
		go func() {
			_, _ = io.Copy(server, client)
			server.Close()
		}()
		_, _ = io.Copy(client, server)
		return
	}
}

func (e *Engine) serversOf(c *container) []string {
	running := e.clusterOf(c)
	if running == nil {
		return nil
	} else if replica := slices.Index(running.controlPlanes, c.name); replica >= 0 {
		return running.Servers()[replica : replica+1]
	}
	return running.Servers()
}

func (e *Engine) removeContainers(names []string) (err error) {
	for _, name := range names {
		c, missing := e.container(name)
		if missing != nil {
			continue
		}
		e.mu.Lock()
		running := e.clusters[c.clusterName()]
		delete(e.containers, name)
		if running != nil && running.controlPlanes[0] == name {
			delete(e.clusters, c.clusterName())
		} else {
			running = nil
		}
		e.mu.Unlock()
		if c.listener != nil {
			c.listener.Close()
		}
		if running != nil {
			err = errors.Join(err, running.stop())
		}
	}
	return err
}

func (c *container) read(path string) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	content, ok := c.files[path]
	if !ok {
		return "", fmt.Errorf("%s: No such file or directory", path)
	}
	return content, nil
}

func (c *container) write(path, content string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.files[path] = content
}
