package kops

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/phasegate/phasegate/internal/cloud/kopscli"
	"github.com/phasegate/phasegate/internal/cloud/kopsowner"
)

// rehearse makes the choices that need no request, and has stand-ins for the others.
func (p *Provider) rehearse() choices {
	o := p.options
	saved := p.state.Get()
	keys, _ := o.givenKeys() // Blockers has the error
	chosen := choices{
		name: cmp.Or(saved.Name, o.name()), store: cmp.Or(saved.Store, o.givenStore()), mark: p.newMark(), zones: o.uncheckedZones(),
		publicKey:   cmp.Or(keys.PublicKey, p.path(ownKey)+".pub"),
		adminAccess: cmp.Or(o.AdminAccess, "THIS-MACHINE"), release: rehearseRelease(o.KubernetesVersion),
	}
	if o.buildsKubernetes() {
		chosen.release = "THE-BUILD"
	}
	named, makes := o.discoveryStore()
	chosen.discoveryStore = named
	if makes {
		chosen.discoveryStore = kopsowner.Bucket{Name: kopsowner.BucketName(chosen.mark, kopsowner.Discovery)}.URL()
	}
	return chosen
}

func rehearseRelease(release string) string {
	if marker := markerOf(release); marker != "" {
		return marker[:strings.LastIndex(marker, "/")+1] + "VERSION-IN-THE-MARKER"
	}
	return release
}

// Creates describes the cluster for a dry run. It runs no kops, so it cannot list the cloud's resources one by one.
func (p *Provider) Creates() (all []string) {
	o := p.options
	if o.BuildOnly {
		return nil
	}
	chosen := p.rehearse()
	args := createArgs(o.createCommand(chosen))
	add := func(format string, values ...any) { all = append(all, fmt.Sprintf(format, values...)) }
	if chosen.store == "" && o.makesStateBucket() {
		add("state bucket %s", kopsowner.BucketName(chosen.mark, kopsowner.State))
	} else {
		add("spec in %s", cmp.Or(chosen.store, "$"+kopscli.StoreVariable+", which must be set"))
	}
	if _, makes := o.discoveryStore(); makes {
		add("public discovery bucket %s", kopsowner.BucketName(chosen.mark, kopsowner.Discovery))
	}
	if o.makesStagingBucket() {
		add("public staging bucket %s", kopsowner.BucketName(chosen.mark, kopsowner.Staging))
	}
	add("cluster %s on %s in %s, Kubernetes %s, with the network, roles and volumes that kops makes for it",
		chosen.name, o.CloudProvider, args.list("zones"), cmp.Or(args.value("kubernetes-version"), "at kops's default version"))
	if o.TemplatePath != "" {
		add("the machines of %s", o.TemplatePath)
	} else {
		onePerZone := strconv.Itoa(strings.Count(cmp.Or(args.list("control-plane-zones"), args.list("master-zones")), ",") + 1)
		add("control-plane machines: %s", cmp.Or(args.value("control-plane-count"), args.value("master-count"), onePerZone))
		add("workers: %s", args.value("node-count"))
	}
	if o.upgrades() {
		add("new machines in place of them all, for Kubernetes %s", cmp.Or(o.UpgradeTo, "as it is, from another kops"))
	}
	return all
}

// Commands are those with which a whole run would change something, for a dry run.
func (p *Provider) Commands() (lines []string) {
	o := p.options
	chosen := p.rehearse()
	if o.buildsKubernetes() {
		lines = append(lines, o.makeKubernetes().String())
	} else if o.Build {
		lines = append(lines, o.makeKops(p.rehearseStage(chosen.mark)).String())
	}
	if o.BuildOnly {
		return lines
	}
	add := func(commands ...[]string) {
		for _, args := range commands {
			if args != nil {
				lines = append(lines, kopscli.CommandLine(args))
			}
		}
	}
	name := chosen.name
	if o.TemplatePath != "" {
		add(p.templateCommands(name))
	} else {
		add(o.createCommand(chosen))
	}
	roles := kopscli.ControlPlaneRoles(p.state.Get().Groups)
	add(o.overrideCommand(name, "EACH-CONTROL-PLANE-GROUP", "Master"), o.overrideCommand(name, "EACH-NODE-GROUP", "Node"),
		updateCommand(name, roles), exportCommand(name, p.Kubeconfig()), updateCommand(name, ignoreSkew))
	if o.UpgradeTo != "" {
		add(setVersionCommand(name, rehearseRelease(o.UpgradeTo)))
	}
	if o.upgrades() {
		add(updateCommand(name, o.upgradeFlags(roles)...), rollCommand(name, roles), updateCommand(name, o.upgradeFlags(ignoreSkew)...),
			rollCommand(name), updateCommand(name, o.upgradeFlags(ignoreSkew, "--prune")...))
	}
	add(kopsowner.DeleteCommand(name))
	return lines
}

func (p *Provider) rehearseStage(mark kopsowner.Mark) string {
	o := p.options
	if o.makesStagingBucket() {
		return kopsowner.Bucket{Name: kopsowner.BucketName(mark, kopsowner.Staging), Project: o.project()}.URL()
	}
	return cmp.Or(strings.TrimRight(o.givenStage(), "/"), o.jobStage(cmp.Or(o.getenv("PULL_PULL_SHA"), "COMMIT")))
}
