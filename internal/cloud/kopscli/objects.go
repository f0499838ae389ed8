package kopscli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Metadata names an object.
type Metadata struct {
	Name string `json:"name"`
	// CreationTimestamp is only ever compared.
	CreationTimestamp string `json:"creationTimestamp,omitempty"`
}

// Cluster is a cluster's spec in the state store.
type Cluster struct {
	Metadata `json:"metadata"`
	Spec     struct {
		CloudLabels map[string]string `json:"cloudLabels"`
	} `json:"spec"`
}

// InstanceGroup is a set of like machines.
type InstanceGroup struct {
	Metadata `json:"metadata"`
	Spec     struct {
		Role    Role   `json:"role"`
		MinSize *int   `json:"minSize,omitempty"`
		Manager string `json:"manager,omitempty"`
	} `json:"spec"`
}

// LeastNodes is how many nodes the group is sure to get.
func (g InstanceGroup) LeastNodes() int {
	switch {
	case g.Spec.Role.isOneOf("bastion"), g.Spec.Manager == "Karpenter":
		return 0 // the one never joins, and the other starts machines only for pods
	case g.Spec.MinSize == nil:
		return 1 // kops's default depends on the cloud and the role
	}
	return *g.Spec.MinSize
}

// Role is what a machine is for. Each kops command spells it in its own way.
type Role string

// ControlPlaneRoles returns the flag that limits a command to the groups for which IsControlPlane is true.
// It names a newer role only if a group has it, since an older kops would refuse the name.
func ControlPlaneRoles(groups []InstanceGroup) string {
	roles := []string{"control-plane", "apiserver"}
	for _, role := range splitRoles {
		if slices.ContainsFunc(groups, func(group InstanceGroup) bool { return group.Spec.Role.isOneOf(role) }) {
			roles = append(roles, role)
		}
	}
	return "--instance-group-roles=" + strings.Join(roles, ",")
}

// splitRoles are the parts of the control plane that kops 1.37 can give machines of their own.
var splitRoles = []string{"etcd", "scheduler", "kubecontrollermanager"}

// IsControlPlane is true of every role that the API or its controllers need.
func (r Role) IsControlPlane() bool { return r.ServesAPI() || r.isOneOf(splitRoles...) }

func (r Role) isOneOf(spellings ...string) bool {
	return slices.Contains(spellings, strings.ToLower(string(r)))
}

// ServesAPI is true of the control plane and of dedicated apiservers.
func (r Role) ServesAPI() bool {
	return r.isOneOf("control-plane", "controlplane", "master", "apiserver")
}

// Clusters returns the one of that name, if there is one, or with no name all.
func (c CLI) Clusters(ctx context.Context, name string) ([]Cluster, error) {
	args := []string{"get", "clusters", "--output=json"}
	absent := "no clusters found"
	if name != "" {
		args = append(args, "--name="+name)
		absent = fmt.Sprintf("cluster not found %q", name)
	}
	clusters, err := get[Cluster](ctx, c, args)
	if failed, ok := errors.AsType[*Error](err); ok && strings.Contains(failed.Stderr, absent) {
		return nil, nil
	}
	return clusters, err
}

// InstanceGroups returns a cluster's, whether or not their machines exist.
func (c CLI) InstanceGroups(ctx context.Context, name string) ([]InstanceGroup, error) {
	return get[InstanceGroup](ctx, c, []string{"get", "instancegroups", "--name=" + name, "--output=json"})
}

// get reads an array, or the bare object that kops may print for a single result.
func get[T any](ctx context.Context, c CLI, args []string) ([]T, error) {
	output, err := c.ask(ctx, args...)
	if err != nil {
		return nil, err
	}
	output = bytes.TrimSpace(output)
	if bytes.HasPrefix(output, []byte("{")) {
		output = slices.Concat([]byte("["), output, []byte("]"))
	}
	var objects []T
	if err := json.Unmarshal(output, &objects); err != nil {
		return nil, fmt.Errorf("the output of %s: %w", CommandLine(args), err)
	}
	return objects, nil
}

// Validation is the result of kops validate cluster.
type Validation struct {
	Failures []Failure `json:"failures"`
	Nodes    []struct {
		Role Role `json:"role"`
		// Status is True for a node that is ready.
		Status string `json:"status"`
	} `json:"nodes"`
}

// Failure is one reason why a cluster is not valid.
type Failure struct {
	Type    string `json:"type"`
	Name    string `json:"name"`
	Message string `json:"message"`
	// Group is nil for a failure of the whole cluster, and for most pods.
	Group *InstanceGroup `json:"instanceGroup"`
}

// Validate looks once. An unhealthy cluster is a result; an error means that there was none.
func (c CLI) Validate(ctx context.Context, name string, more ...string) (Validation, error) {
	output, err := c.Output(ctx, append([]string{"validate", "cluster", "--name=" + name, "--output=json"}, more...)...)
	var result Validation
	unreadable := json.Unmarshal(output, &result)
	switch {
	case unreadable == nil && (err == nil || len(result.Failures) > 0):
		return result, nil
	case err != nil:
		return Validation{}, err
	}
	return Validation{}, fmt.Errorf("kops validate cluster printed no result: %w", unreadable)
}

// SSHUser returns the user that kops gave the SSH key to, on the control plane if it differs. Not every cloud and version says.
func (c CLI) SSHUser(ctx context.Context, name string) (user string, err error) {
	output, err := c.ask(ctx, "toolbox", "dump", "--k8s-resources=false", "--output=json", "--name="+name)
	if err != nil {
		return "", err
	}
	var dump struct {
		Instances []struct {
			Roles   []Role `json:"roles"`
			SSHUser string `json:"sshUser"`
		} `json:"instances"`
	}
	if err := json.Unmarshal(output, &dump); err != nil {
		return "", fmt.Errorf("the output of kops toolbox dump: %w", err)
	}
	for _, instance := range dump.Instances {
		if instance.SSHUser != "" && (user == "" || slices.ContainsFunc(instance.Roles, Role.ServesAPI)) {
			user = instance.SSHUser
		}
	}
	return user, nil
}

// IsRolled reports whether a rolling update would replace no machine. kops exits 0 either way.
func (c CLI) IsRolled(ctx context.Context, name string, more ...string) (bool, error) {
	output, err := c.ask(ctx, append([]string{"rolling-update", "cluster", "--name=" + name}, more...)...)
	return err == nil && bytes.Contains(output, []byte("No rolling-update required.")), err
}
