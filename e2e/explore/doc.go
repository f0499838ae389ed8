// Package explore has the tests of phasegate explore.
package explore
