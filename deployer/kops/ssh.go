package kops

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/crypto/ssh"

	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/cloud/kopscli"
)

// sshAccess is how logs are fetched from machines. The keys are paths, and there may be no private one.
type sshAccess struct {
	User       string `json:"user,omitempty"`
	PrivateKey string `json:"privateKey,omitempty"`
	PublicKey  string `json:"publicKey,omitempty"`
}

// ownKey is the private half of a pair that the run makes.
const ownKey = "id_ed25519"

var (
	keyVariablePrefixes = map[string]string{aws: "AWS", gce: "GCE", digitalOcean: "DO"}
	// cloudUsers are the same on every image.
	cloudUsers = map[string]string{azure: "kops", digitalOcean: "root"}
)

// key is a path, and the flag or variable that named it.
type key struct{ path, source string }

func (k key) find() (string, error) {
	if k.path == "" {
		return "", nil
	}
	if _, err := os.Stat(k.path); err != nil {
		return "", fmt.Errorf("the SSH key of %s: %w", k.source, err)
	}
	return filepath.Abs(k.path)
}

// givenKeys settles each half apart, since Prow's presets name them in different variables. There may be no public one.
func (o Options) givenKeys() (access sshAccess, err error) {
	variable := func(name string) key { return key{o.getenv(name), "$" + name} }
	cloud := keyVariablePrefixes[o.CloudProvider]
	var private, public key
	for _, pair := range [][2]key{
		{{o.SSHPrivateKey, "--ssh-private-key"}, {o.SSHPublicKey, "--ssh-public-key"}},
		{variable("KUBE_SSH_KEY_PATH"), variable("KUBE_SSH_PUBLIC_KEY_PATH")},
		{variable(cloud + "_SSH_PRIVATE_KEY_FILE"), variable(cloud + "_SSH_PUBLIC_KEY_FILE")},
	} {
		if private.path == "" {
			private = pair[0]
		}
		if public.path == "" {
			public = pair[1]
		}
		// The file beside a private key is surely its other half, which that of a later source may not be.
		if public.path == "" && private.path != "" && files.Exists(private.path+".pub") {
			public = key{private.path + ".pub", private.source}
		}
	}
	// kubetest2-kops never opens such a key, so a job may name one that its pod lacks.
	if public.path == "" && o.SSHPrivateKey == "" && o.Kubetest2Defaults {
		return sshAccess{PrivateKey: private.path}, nil
	}
	var publicErr error
	access.PrivateKey, err = private.find()
	access.PublicKey, publicErr = public.find()
	return access, errors.Join(err, publicErr)
}

func (p *Provider) sshAccess(events report.Sink) (sshAccess, error) {
	o := p.options
	access, err := o.givenKeys()
	if err != nil {
		return access, err
	}
	access.User = cmp.Or(o.SSHUser, o.getenv("KUBE_SSH_USER"), cloudUsers[o.CloudProvider])
	if o.Kubetest2Defaults {
		access.User = cmp.Or(o.SSHUser, cloudUsers[o.CloudProvider], access.User) // a preset's user is for another cloud
	}
	if access.PublicKey != "" {
		return access, nil
	}
	if access.PrivateKey != "" {
		events.Warnf("the SSH key %s has no public half, so a new pair is used", access.PrivateKey)
	}
	access.PrivateKey = p.path(ownKey)
	access.PublicKey = access.PrivateKey + ".pub"
	return access, ensureKeyPair(access.PrivateKey)
}

// learnSSHUser asks kops, which knows once there are machines. Without the answer, only logs and a few tests are lost.
func (p *Provider) learnSSHUser(ctx context.Context, kops kopscli.CLI) error {
	saved := p.state.Get()
	if saved.SSH.User != "" {
		return nil
	}
	user, err := kops.SSHUser(ctx, saved.Name)
	if user == "" {
		return err
	}
	return p.state.Update(func(s *state) { s.SSH.User = user })
}

func ensureKeyPair(path string) error {
	if _, err := os.Stat(path + ".pub"); err == nil {
		return nil
	}
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	block, privateErr := ssh.MarshalPrivateKey(private, "")
	authorized, publicErr := ssh.NewPublicKey(public)
	if err := errors.Join(privateErr, publicErr); err != nil {
		return err
	}
	if err := files.Write(path, pem.EncodeToMemory(block), files.Private); err != nil {
		return err
	}
	return files.Write(path+".pub", ssh.MarshalAuthorizedKey(authorized), files.Private)
}
