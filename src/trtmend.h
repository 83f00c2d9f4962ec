#pragma once

// The library: a function for each command, and their results as text, JSON, SARIF or HTML.

#include "base/version.h"
#include "pipeline/diagnosis.h"
#include "pipeline/pipeline.h"
#include "report/report.h"
