#ifndef WEFT_IMPORTER_UPGRADES_H_
#define WEFT_IMPORTER_UPGRADES_H_

#include <vector>

#include "importer/rule.h"

namespace weft::importer {

// Rewrites older versions of operators to the form that the registry has.
std::vector<Rule> UpgradeRules();

}  // namespace weft::importer

#endif  // WEFT_IMPORTER_UPGRADES_H_
