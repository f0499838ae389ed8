package fakekops

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/ssh"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/phasegate/phasegate/internal/base/files"
)

func (c *command) dump() func(context.Context) error {
	dir := c.flags.String("dir", "", "")
	key := c.flags.String("private-key", filepath.Join(c.Getenv("HOME"), ".ssh", "id_rsa"), "")
	resources := c.flags.Bool("k8s-resources", false, "")
	user := c.flags.String("ssh-user", "ubuntu", "")
	format := c.flags.StringP("output", "o", "yaml", "")
	c.accept("max-nodes")
	if c.since("1.36.0") {
		c.accept("node-dump-timeout")
	}
	return c.onCluster(func(ctx context.Context, found *cluster) error {
		if *dir != "" {
			encoded, err := os.ReadFile(*key)
			if err == nil {
				_, err = ssh.ParsePrivateKey(encoded)
			}
			if err != nil {
				return fmt.Errorf("reading private key %q: %w", *key, err)
			}
			s := found.snapshot()
			for _, m := range s.machines {
				if m.group.role != controlPlane || *user != found.sshUser() ||
					files.Copy(filepath.Join(s.backing.Dir.Logs(), "kube-apiserver.log"), filepath.Join(*dir, m.name, "kube-apiserver.log")) != nil {
					c.warn("cannot connect to %s", m.name)
				}
			}
			if *resources {
				if err := c.dumpSecrets(ctx, *dir); err != nil {
					c.warn("cannot dump resources: %v", err)
				}
			}
		}
		if *dir != "" {
			if err := c.Outlast(ctx, SlowMachine); err != nil {
				return err
			}
		}
		return c.print(*format, c.dumpOf(found))
	})
}

type dump struct {
	Resources []string   `json:"resources"`
	Instances []instance `json:"instances,omitempty"`
}

type instance struct {
	Name    string   `json:"name"`
	Roles   []string `json:"roles"`
	SSHUser string   `json:"sshUser,omitempty"`
}

func (c *command) dumpOf(found *cluster) dump {
	all := dump{Resources: found.describe()}
	for _, m := range found.snapshot().machines {
		one := instance{Name: m.name, Roles: []string{m.group.role.flag}}
		if found.cloudProvider == "aws" || (found.cloudProvider == "gce" && c.since("1.37")) {
			one.SSHUser = found.sshUser()
		}
		all.Instances = append(all.Instances, one)
	}
	return all
}

// sshUser is the only one that the machines let in.
func (c *cluster) sshUser() string {
	switch {
	case c.cloudProvider == "azure":
		return "kops"
	case c.cloudProvider == "digitalocean":
		return "root"
	case strings.Contains(c.image, "debian"):
		return "admin"
	}
	return "ubuntu"
}

// dumpSecrets stands for the dump of every object. kops hides a Secret's data, but not the copy that kubectl keeps in an annotation.
func (c *command) dumpSecrets(ctx context.Context, dir string) error {
	client, err := c.usersClient()
	if err != nil {
		return err
	}
	secrets, err := client.CoreV1().Secrets(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for i := range secrets.Items {
		secrets.Items[i].Data = nil
	}
	return files.Write(filepath.Join(dir, "secrets.txt"), []byte(secrets.String()), files.Public)
}
