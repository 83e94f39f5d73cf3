"""Who survived the Titanic, by class, sex and age.

The counts are from the British Board of Trade's inquiry, as compiled by Robert J. MacG. Dawson,
"The 'Unusual Episode' Data Revisited", Journal of Statistics Education 3(3), 1995.
"""

import numpy as np

import fastbn as fb

STATES = {
    "class": ["1st", "2nd", "3rd", "crew"],
    "sex": ["male", "female"],
    "age": ["child", "adult"],
    "survived": ["no", "yes"],
}
# By class, sex and age: (died, survived).
COUNTS = np.array(
    [
        [[(0, 5), (118, 57)], [(0, 1), (4, 140)]],
        [[(0, 11), (154, 14)], [(0, 13), (13, 80)]],
        [[(35, 13), (387, 75)], [(17, 14), (89, 76)]],
        [[(0, 0), (670, 192)], [(0, 0), (3, 20)]],
    ]
)

# A row for each of the 2,201 people aboard, of positions in STATES.
people = np.repeat(list(np.ndindex(COUNTS.shape)), COUNTS.ravel(), axis=0)

structure = fb.Structure("[class][sex|class][age|class][survived|class:sex:age]", states=STATES)
network = fb.fit(structure, fb.Coded(people))

print(network, network.report, sep="\n\n", end="\n\n")
for sex in STATES["sex"]:
    probability = network.query("survived", given={"class": "3rd", "sex": sex})[1]
    print(f"P(survived | 3rd class, {sex}) = {probability:.3f}")
print(f"Counted by the {fb.INSTRUCTION_SET} kernel.")
