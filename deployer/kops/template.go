package kops

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/phasegate/phasegate/framework/report"
	"github.com/phasegate/phasegate/internal/base/document"
	"github.com/phasegate/phasegate/internal/base/files"
	"github.com/phasegate/phasegate/internal/cloud/kopscli"
)

// templateValues are those that kubetest2-kops gives a template.
type templateValues struct {
	CloudProvider     string   `json:"cloudProvider"`
	ClusterName       string   `json:"clusterName"`
	KubernetesVersion string   `json:"kubernetesVersion"`
	PublicIP          string   `json:"publicIP"`
	StateStore        string   `json:"stateStore"`
	DiscoveryStore    string   `json:"discoveryStore"`
	Zones             []string `json:"zones"`
	Region            string   `json:"region"`
	SSHPublicKey      string   `json:"sshPublicKey"`
	Project           string   `json:"project,omitempty"`
}

const (
	valuesFile   = "values.yaml"
	manifestFile = "manifest.yaml"
)

func (p *Provider) templateCommands(name string) (render, create []string) {
	return []string{"toolbox", "template", "--name=" + name, "--template=" + p.options.TemplatePath, "--values=" + p.path(valuesFile)},
		[]string{"create", "-f", p.path(manifestFile), "--name=" + name}
}

// renderTemplate writes the manifest, and returns the command that stores it.
func (p *Provider) renderTemplate(ctx context.Context, chosen choices) ([]string, error) {
	o := p.options
	key, err := os.ReadFile(chosen.publicKey)
	if err != nil {
		return nil, err
	}
	values, err := json.Marshal(templateValues{
		CloudProvider: o.CloudProvider, ClusterName: chosen.name, KubernetesVersion: chosen.release, PublicIP: chosen.adminAccess,
		StateStore: chosen.store, DiscoveryStore: chosen.discoveryStore, Zones: chosen.zones, Region: o.regionOf(chosen.zones[0]),
		SSHPublicKey: strings.TrimSpace(string(key)), Project: o.project(),
	})
	if err != nil {
		return nil, err
	}
	if err := files.Write(p.path(valuesFile), values, files.Private); err != nil {
		return nil, err
	}
	render, create := p.templateCommands(chosen.name)
	rendered, err := p.kops().Output(ctx, render...)
	if err != nil {
		return nil, err
	}
	manifest, err := markManifest(o.TemplatePath+" (as rendered)", rendered, chosen)
	if err != nil {
		return nil, err
	}
	return create, files.Write(p.path(manifestFile), manifest, files.Private)
}

// markManifest puts our labels in before the cluster is stored, so that it is never there without them.
func markManifest(file string, rendered []byte, chosen choices) ([]byte, error) {
	text, err := document.ReadText(file, bytes.NewReader(rendered))
	if err != nil {
		return nil, err
	}
	objects, err := document.Parse(file, text)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(objects, func(object document.Object) bool { return object.GetKind() == "Cluster" }) {
		return nil, fmt.Errorf("%s has no object of kind Cluster", file)
	}
	var documents [][]byte
	for _, object := range objects {
		if object.GetKind() == "Cluster" {
			if err := markCluster(object, chosen); err != nil {
				return nil, fmt.Errorf("%s: %w", object.Where(), err)
			}
		}
		if err := checkStaysInCluster(object, chosen.name); err != nil {
			return nil, fmt.Errorf("%s: %w", object.Where(), err)
		}
		encoded, err := yaml.Marshal(object.Object)
		if err != nil {
			return nil, err
		}
		documents = append(documents, encoded)
	}
	return bytes.Join(documents, []byte("---\n")), nil
}

// clusterLabel, and not --name, tells kops create which cluster gets an instance group or a key.
const clusterLabel = "kops.k8s.io/cluster"

// checkStaysInCluster catches what is left of the cluster that a template was copied from.
// kops would add machines to that one, or overwrite its state and then delete it.
func checkStaysInCluster(object document.Object, name string) error {
	if other := object.GetLabels()[clusterLabel]; other != "" && other != name {
		return fmt.Errorf("%s %s is for the cluster %s; write {{$.clusterName}} in its label %s", object.GetKind(), object.GetName(), other, clusterLabel)
	}
	base, _, _ := unstructured.NestedString(object.Object, "spec", "configBase") // kops refuses another type
	if base != "" && path.Base(base) != name {
		return fmt.Errorf("configBase %s is not the folder of %s, and the teardown would empty it; write {{.stateStore}}/{{.clusterName}}", base, name)
	}
	return nil
}

func markCluster(cluster document.Object, chosen choices) (err error) {
	if cluster.GetName() != chosen.name {
		return fmt.Errorf("the cluster is named %s, and this run's is %s; write {{.clusterName}}, or give --cluster-name", cluster.GetName(), chosen.name)
	}
	if labels, found, _ := unstructured.NestedFieldNoCopy(cluster.Object, "spec", "cloudLabels"); found && labels == nil {
		unstructured.RemoveNestedField(cluster.Object, "spec", "cloudLabels")
	}
	for _, pair := range chosen.mark.Pairs() {
		key, value, _ := strings.Cut(pair, "=")
		err = errors.Join(err, unstructured.SetNestedField(cluster.Object, value, "spec", "cloudLabels", key))
	}
	return err
}

// overrideCommand is nil for a group that has no overrides. The roles are spelt as kops stores them.
func (o Options) overrideCommand(cluster, group string, role kopscli.Role) []string {
	overrides := map[kopscli.Role][]string{"Master": o.ControlPlaneOverrides, "Node": o.NodeOverrides}[role]
	if len(overrides) == 0 || o.TemplatePath != "" {
		return nil
	}
	args := []string{"edit", "instancegroup", "--name=" + cluster, group}
	for _, override := range overrides {
		args = append(args, "--set="+override)
	}
	return args
}

func (o Options) hasOverrides() bool {
	return len(slices.Concat(o.ControlPlaneOverrides, o.NodeOverrides)) > 0
}

func (p *Provider) overrideGroups(ctx context.Context, events report.Sink) error {
	if !p.options.hasOverrides() {
		return nil
	}
	name := p.state.Get().Name
	groups, err := p.kops().InstanceGroups(ctx, name)
	if err != nil {
		return err
	}
	for _, group := range groups {
		if args := p.options.overrideCommand(name, group.Name, group.Spec.Role); args != nil {
			if err := p.kops().Run(ctx, events, args...); err != nil {
				return err
			}
		}
	}
	return nil
}
