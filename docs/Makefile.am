# The manual.
# SPDX-License-Identifier: BSD-3-Clause

SUBDIRS = man

dist_doc_DATA = \
	architecture.md \
	cluster.md \
	concepts.md \
	configuration.md \
	cuda.md \
	fortran.md \
	guarantees.md \
	install.md \
	layer.md \
	mpi.md \
	mpich.md \
	performance.md \
	python.md \
	render.png \
	routes.md \
	sequences.md \
	support.md \
	testing.md \
	troubleshooting.md \
	tutorial.md \
	ucp.md \
	vulkan.md

resultsdir = $(docdir)/results

dist_results_DATA = \
	results/bandwidth.svg \
	results/h100-collectives.csv \
	results/h100-datatypes.csv \
	results/h100.csv \
	results/host.svg \
	results/latency-cuda.svg \
	results/latency-vulkan.svg
